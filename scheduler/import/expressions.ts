/** A comment at the end of the expression must not swallow the bracket. */
export const bracketed = (expression: string) => `(${expression}${/\/\/.*$/.test(expression) ? "\n" : ""})`;
