export const row = (...cells: string[]) => console.log(`| ${cells.join(" | ")} |`);
export const whole = (value: number) => Math.round(value).toLocaleString("en-US");
