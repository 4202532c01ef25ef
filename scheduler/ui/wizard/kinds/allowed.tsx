import { api } from "../../api.ts";
import { Message, Notice } from "../../parts/notice.tsx";
import { useLoaded } from "../../requests.ts";

const FLAGS = { paths: "--allow-path DIR", commands: "--allow-command CMD", images: "--allow-image IMAGE" };
type What = keyof typeof FLAGS;

/** What the operator lets this page use on the server's host. */
export const useAllowed = (what: What) => useLoaded(() => api("GET /server"), "once").value?.allowed[what];

export function AllowedNotice({ what, allowed }: { what: What; allowed: string[] | undefined }) {
  if (!allowed) return null;
  const restart = `start it with \`scheduler serve ${FLAGS[what]}\``;
  const text =
    allowed.length > 0
      ? `This server allows these ${what}: ${allowed.map((item) => `\`${item}\``).join(", ")}. For another, ${restart}.`
      : `This server allows no ${what} yet, so that a visitor cannot reach into its host. To allow one, ${restart}.`;
  return (
    <Notice level={allowed.length > 0 ? "info" : "warning"}>
      <Message text={text} />
    </Notice>
  );
}
