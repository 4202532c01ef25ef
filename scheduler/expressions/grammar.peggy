// The build turns this into grammar.js. The nodes are typed in tree.ts, and operators are ranked in precedence.ts.
{
  let depth = 0;
  const node = (type, parts) => ({ type, position: offset(), ...parts });
  const literal = (value) => node("literal", { value });
}

Start = _ @Expression

// Each token takes the white space after it.
Expression = Enter inner:(Let / If / Conditional)? &{ depth--; return inner; } { return inner; }
Enter = "" { options.checkNesting(++depth, offset()); }

Let = "let" End name:Name "=" _ value:Expression ";" _ body:Expression { return node("let", { name, value, body }); }

If = "if" End test:Expression yes:Block "else" End no:(Block / &("if" End) @Expression) {
  return node("conditional", { test, yes, no });
}

Block = "{" _ @Expression "}" _

Conditional = test:Operation branches:("?" _ @Expression? ":" _ @Expression)? {
  return branches ? node("conditional", { test, yes: branches[0] ?? test, no: branches[1] }) : test;
}

Operation = head:Operand tail:(Infix Operand / Pipe Call)* { return options.arrange([head, tail].flat(Infinity)); }
Operand = Prefix* Chain

Prefix = name:("-" / "+" / "!" / @"not" !Letter) _ { return node("operator", { name }); }
Pipe = "|" _ { return node("operator", { name: "|" }); }

Infix "an operator"
  = name:Symbol _ { return node("operator", { name }); }
  / name:("and" / "or" / Test) End { return node("operator", { name }); }
  / "not" End name:Test End { return node("operator", { name, isNegated: true }); }

Symbol = "||" / "&&" / "==" !"=" { return "=="; } / "!=" !"=" { return "!="; } / "<=" / ">=" / @"<" !">" / ">"
  / ".." / "??" / "**" / [-+*/%^]
Test = "in" / "matches" / "contains" / "startsWith" / "endsWith"

Chain = base:Primary steps:Step* { return steps.length > 0 ? node("chain", { base, steps }) : base; }

Step
  = isOptional:Dot name:Word args:Arguments? {
      return args ? node("method", { name, args, isOptional }) : node("member", { key: literal(name), isOptional, isDotted: true });
    }
  / isOptional:("?." _)? "[" _ key:Expression "]" _ { return node("member", { key, isOptional: !!isOptional, isDotted: false }); }
  / isOptional:("?." _)? "[" _ from:Expression? ":" _ to:Expression? "]" _ { return node("slice", { from, to, isOptional: !!isOptional }); }

Dot = "?." _ { return true; } / "." !"." _ { return false; }

Primary
  = Number
  / value:String { return literal(value); }
  / ("nil" / "null") End { return literal(null); }
  / word:("true" / "false") End { return literal(word === "true"); }
  / Call
  / name:Name { return node("name", { name }); }
  / name:$("#" Letter*) _ { return node("name", { name }); }
  / &("." Word) { return node("name", { name: "#" }); }
  / "(" _ inner:Expression ")" _ { return inner; }
  / "[" _ items:Expression|.., Comma| Comma? "]" _ { return node("list", { items }); }
  / "{" _ entries:(@Key ":" _ @Expression)|.., Comma| Comma? "}" _ { return node("map", { entries }); }

Key = name:(Word / String / @$[0-9]+ _) { return literal(name); } / "(" _ @Expression ")" _

Call = name:Name args:Arguments { return node("call", { name, args }); }
Arguments = "(" _ @(Expression / Block)|.., Comma| Comma? ")" _
Comma = "," _

Number "a number" = digits:$(Based / Decimal) _ { return literal(options.number(digits.replaceAll("_", ""), offset())); }
Based = "0x"i [0-9a-f]i [0-9a-f_]i* / "0o"i [0-7] [0-7_]* / "0b"i [01] [01_]*
Decimal = (Digits ("." !"." Digits?)? / "." Digits) ("e"i [+-]? Digits)?
Digits = [0-9] [0-9_]*

String "a string"
  = '"' parts:(Escape / [^"\\])* '"' _ { return parts.join(""); }
  / "'" parts:(Escape / [^'\\])* "'" _ { return parts.join(""); }
  / "`" @$[^`]* "`" _

Escape
  = "\\" letter:[abfnrtv\\'"] { return "\x07\b\f\n\r\t\v"["abfnrtv".indexOf(letter)] ?? letter; }
  / "\\" code:("x" @$Hex|2| / "u" @$Hex|4| / "U" @$(("000" Hex / "0010") Hex|4|)) { return String.fromCodePoint(parseInt(code, 16)); }
  / "\\" code:$([0-3] [0-7]|2|) { return String.fromCharCode(parseInt(code, 8)); }
  / "\\" { options.refuse("Unknown escape", offset(), "Double the backslash, or put the string in `backticks`."); }
Hex = [0-9a-f]i

Name = !(("and" / "or" / "not" / Test) !Letter) @Word
Word "a name" = @$(![0-9] Letter+) _
Letter = [\p{L}\p{N}_$]
End = !Letter _

_ "white space" = ([ \t\r\n] / "//" [^\n]* / "/*" (!"*/" .)* "*/")*
