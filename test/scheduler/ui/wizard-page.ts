import { expect, inject } from "vitest";
import { expectUsable, openPage } from "../../support/browser.ts";

/** The wizard's page, in the words that a user sees. */
export async function openWizard(context, { url }, place = "new") {
  const page = await openPage(context, `${url}/#/${place}`);
  page.setDefaultTimeout(30_000);
  const control = (label, within = page) => within.getByLabel(label, { exact: true });
  const press = (name, within = page) => within.getByRole("button", { name, exact: true }).last().click();
  const sees = (text, within = page) => within.getByText(text).first().waitFor();
  const isAt = (title) => page.getByRole("heading", { name: title }).waitFor();
  const group = (name) => page.getByRole("group", { name });
  async function next(title, button = "Continue") {
    await press(button);
    await isAt(title);
  }
  async function looksRight() {
    await page.locator("[aria-busy=true]").first().waitFor({ state: "detached" });
    await expectUsable(page);
  }
  return {
    ...{ page, control, press, sees, isAt, group, next, looksRight },
    preview: page.getByRole("complementary"),
    pick: (name) => page.getByRole("radio", { name }).first().check(),
    /** What the control that is marked as wrong says of itself. */
    async faultOf(label) {
      const marked = control(label).and(page.locator("[aria-invalid=true]"));
      return page.locator(`[id="${await marked.getAttribute("aria-describedby")}"]`).textContent();
    },
    /** From the fields to ClickHouse, changing nothing. */
    async skipStages() {
      await next("Drop duplicates");
      await next("Keep only some records");
      await next("Reshape the records", "Skip");
      await next("Where should the rows go?", "Skip");
    },
    async connectClickHouse(database) {
      const { host, port, username, password } = inject("connection");
      for (const [label, text] of Object.entries({ Host: host, Port: port, Username: username, Password: password }))
        await control(label).fill(String(text));
      await control("Password").press("Enter");
      await control("Database").fill(database);
    },
    async deploy(name, button = "Deploy") {
      await press(button);
      await page.waitForURL(new RegExp(`#/pipelines/${name}$`));
      expect(await page.evaluate(() => localStorage.length + sessionStorage.length)).toBe(0);
    },
  };
}
