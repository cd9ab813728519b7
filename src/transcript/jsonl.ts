// JSONL parsing and safe accessors for untyped JSON. No agent program guarantees its session format, so every field is
// checked where it is used.

/** A parsed JSON object whose fields are not yet validated. */
export type JsonObject = Readonly<Record<string, unknown>>;

/** JSONL content in blocks of whole lines. A block may be overwritten when the next one is read. */
export type LineBlocks = Iterable<Buffer>;

export const LINE_FEED = 10;
const EMPTY_OBJECT: JsonObject = {};

/** Returns `value` if it is an object or an array, otherwise an empty object. */
export const toObject = (value: unknown): JsonObject =>
	typeof value === "object" && value !== null ? (value as JsonObject) : EMPTY_OBJECT;
export const toStringOrEmpty = (value: unknown): string => (typeof value === "string" ? value : "");
/** Returns `value` if it is an array, otherwise an empty array. */
export const toArray = (value: unknown): readonly unknown[] => (Array.isArray(value) ? value : []);

/** Parses `text`. Returns undefined if it is not valid JSON. */
export function parseJson(text: string): unknown {
	try {
		return JSON.parse(text);
	} catch {
		return undefined;
	}
}

/**
 * Yields the parsed value of each non-blank line, or undefined if it is invalid or matches `ignoredPattern`. Lines are
 * decoded individually, because one non-ASCII character in a single string would put all of them on the slow
 * wide-character path.
 */
export function* parseJsonLines(blocks: LineBlocks, ignoredPattern?: RegExp): Generator<unknown> {
	for (const block of blocks) {
		for (let start = 0, end = 0; start < block.length; start = end) {
			end = block.indexOf(LINE_FEED, start) + 1 || block.length;
			const line = block.toString("utf8", start, end).trim();
			if (line) yield ignoredPattern?.test(line) ? undefined : parseJson(line);
		}
	}
}

/** Parses only the last line that starts with this `type`, ignoring line 1. Returns an empty object if none does. */
export function findLastLineOfType(bytes: Buffer, type: string): JsonObject {
	// Inside a JSON string the quotes would be escaped, so only a line's start matches.
	const offset = bytes.lastIndexOf(`\n{"type":"${type}"`);
	const [line] = offset < 0 ? [] : parseJsonLines([bytes.subarray(offset)]);
	return toObject(line);
}

/**
 * Returns the texts of a message's `content`, which is a string or an array of blocks. Blocks without text are skipped.
 */
export function getContentTexts(content: unknown): string[] {
	if (typeof content === "string") return [content];
	return toArray(content)
		.map((block) => toStringOrEmpty(toObject(block).text))
		.filter(Boolean);
}

/** Joins the texts of a message's `content` with newlines. */
export function joinContentTexts(content: unknown): string {
	return typeof content === "string" ? content : getContentTexts(content).join("\n");
}

/** Returns the text between the first `<tagName>` and the last `</tagName>`, or undefined if there is no such pair. */
export function extractTagContent(text: string, tagName: string): string | undefined {
	const start = text.indexOf(`<${tagName}>`);
	const end = text.lastIndexOf(`</${tagName}>`);
	return start >= 0 && end > start ? text.slice(start + tagName.length + 2, end) : undefined;
}

/**
 * Returns the prefix of a session's turn ids. An id is this prefix plus a line number, which is short enough for a
 * dossier and stable because session files are append-only.
 */
export function createTurnIdPrefix(sessionId: string): string {
	return `${sessionId.replace(/\W/g, "").slice(-6) || "line"}-`;
}
