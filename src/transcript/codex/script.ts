// Finds the tool calls in the JavaScript source of an `exec` script, without running it. A rollout has no other record
// of a script's `update_plan` calls, and a legacy rollout has none of its commands either.

import { toStringOrEmpty } from "../jsonl.ts";
import type { ToolCall } from "../types.ts";

/** A call of the form `tools.NAME(ARGUMENT)`. */
export interface ScriptCall {
	readonly tool: string;
	/** The argument. Each part of it that is neither a literal nor a constant with a literal value is undefined. */
	readonly input: unknown;
}

/** Matches a comment, a string, a word or any other character. An unterminated string or comment extends to the end. */
const TOKEN_PATTERN =
	/\/\/.*|\/\*[\s\S]*?(?:\*\/|$)|"(?:[^"\\\n]+|\\[\s\S])*"?|'(?:[^'\\\n]+|\\[\s\S])*'?|`(?:[^`\\]+|\\[\s\S])*`?|[\w$]+|\S/g;
const ESCAPE_PATTERN = /\\(?:u\{(10[\da-f]{4}|[\da-f]{1,5})\}|u([\da-f]{4})|x([\da-f]{2})|([\s\S]))/gi;
const ESCAPED_CHARACTERS: Readonly<Record<string, string>> = {
	n: "\n",
	r: "\r",
	t: "\t",
	b: "\b",
	f: "\f",
	v: "\v",
	0: "\0",
	"\n": "",
};
const MAX_NESTING_DEPTH = 20;

/** Returns the value of a string token. Returns undefined for any other token, and for a template with substitutions. */
function decodeString(token: string): string | undefined {
	if (!/^["'`]/.test(token) || (token[0] === "`" && token.replace(/\\[\s\S]/g, "_").includes("${"))) return undefined;
	return token.slice(1, -1).replace(ESCAPE_PATTERN, (_, codePoint, codeUnit, byte, character) => {
		const digits = codePoint ?? codeUnit ?? byte;
		return digits ? String.fromCodePoint(Number.parseInt(digits, 16)) : (ESCAPED_CHARACTERS[character] ?? character);
	});
}

/** An expression's value, and the index of the token after it. */
type Expression = readonly [value: unknown, endIndex: number];

class ScriptReader {
	readonly #tokens: readonly string[];
	/** The value of each `const` so far. */
	readonly #constants = new Map<string, unknown>();

	constructor(source: string) {
		this.#tokens = (source.match(TOKEN_PATTERN) ?? []).filter((token) => !/^\/[/*]/.test(token));
	}

	listCalls(): ScriptCall[] {
		const calls: ScriptCall[] = [];
		for (const [index, token] of this.#tokens.entries()) {
			if (token !== "const" && token !== "tools") continue;
			const [first = "", second = "", third] = this.#tokens.slice(index + 1, index + 4);
			if (token === "const" && second === "=") {
				// A name that is declared twice has a value for each scope, and scopes are not tracked.
				this.#constants.set(first, this.#constants.has(first) ? undefined : this.#readLiteral(index + 3, 0)[0]);
			} else if (token === "tools" && first === "." && third === "(")
				calls.push({ tool: second, input: this.#readLiteral(index + 4, 0)[0] });
		}
		return calls;
	}

	/** Reads the literal or constant at `index`. Its value is undefined if an operator follows it. */
	#readLiteral(index: number, depth: number): Expression {
		const token = this.#tokens[index] ?? "";
		const [value, endIndex] =
			(token === "{" || token === "[") && depth < MAX_NESTING_DEPTH
				? this.#readCollection(index, depth + 1)
				: [decodeString(token) ?? (/^\d+$/.test(token) ? Number(token) : this.#constants.get(token)), index + 1];
		return [/^[\w$,;)\]}]/.test(this.#tokens[endIndex] ?? ";") ? value : undefined, endIndex];
	}

	#readCollection(startIndex: number, depth: number): Expression {
		const isArray = this.#tokens[startIndex] === "[";
		const entries: [string, unknown][] = [];
		let index = startIndex + 1;
		while (index < this.#tokens.length && !/^[)\]}]/.test(this.#tokens[index] ?? "")) {
			const key = this.#tokens[index] ?? "";
			const valueIndex = !isArray && this.#tokens[index + 1] === ":" ? index + 2 : index;
			entries.push([decodeString(key) ?? key, this.#readLiteral(valueIndex, depth)[0]]);
			index = this.#findElementEnd(valueIndex);
			if (this.#tokens[index] === ",") index++;
		}
		return [isArray ? entries.map(([, value]) => value) : Object.fromEntries(entries), index + 1];
	}

	/** Returns the index of the comma or closing bracket that ends the element at `startIndex`. */
	#findElementEnd(startIndex: number): number {
		let index = startIndex;
		for (let depth = 0; index < this.#tokens.length; index++) {
			const token = this.#tokens[index] ?? "";
			if (/^[([{]/.test(token)) depth++;
			else if (/^[)\]}]/.test(token) ? depth-- === 0 : token === "," && depth === 0) break;
		}
		return index;
	}
}

/** Returns the tool calls in `source`, in the order of the text. A call in a loop or a branch is listed once. */
export function findScriptCalls(source: string): ScriptCall[] {
	return new ScriptReader(source).listCalls();
}

/** Returns the calls in the source of an `exec` script. The source is parsed only if it contains `requiredText`. */
export function listScriptCalls(call: ToolCall | undefined, requiredText = "tools"): ScriptCall[] {
	const source = call?.tool === "exec" ? toStringOrEmpty(call.args.input) : "";
	return source.includes(requiredText) ? findScriptCalls(source) : [];
}
