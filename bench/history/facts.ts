// Samples facts from sessions and generates a query for each. It shares no code with the search under test.
import { joinTextBlocks } from "../../src/transcript/pi/entries.ts";

const QUERY_WORD_COUNT = 4;
const ERROR_LINE_PATTERN = /\berror\b.*:|Error:|\bFAIL\b|\bENOENT\b|command not found|^fatal:/;

const extractUniqueWords = (text) => [...new Set(text.match(/[\p{L}\p{N}_]{3,}/gu) ?? [])];

/** Returns `[kind, text]` for each user request, error line, agent conclusion or edited path in a message. */
function extractFacts({ role, content, toolName, stopReason }) {
	const text = joinTextBlocks(content).trim();
	if (role === "user") return [["user request", text]];
	if (role === "toolResult" && toolName === "bash") {
		return text.split("\n").flatMap((line) => (ERROR_LINE_PATTERN.test(line) ? [["error line", line.trim()]] : []));
	}
	if (role !== "assistant") return [];
	if (stopReason === "stop") return [["agent conclusion", text]];
	const edits = content.filter(({ name, arguments: args }) => ["edit", "write"].includes(name) && args?.path);
	return edits.map((edit) => ["edited path", edit.arguments.path]);
}

/** For a path, returns its last two segments. Otherwise returns four shuffled words from a window of twenty. */
function generateQuery(kind, text, random) {
	if (kind === "edited path") return text.split("/").slice(-2).join(" ");
	const words = extractUniqueWords(text);
	const start = random.nextInt(Math.max(1, words.length - 19));
	return random
		.shuffle(words.slice(start, start + 20))
		.slice(0, QUERY_WORD_COUNT)
		.join(" ");
}

/** Samples up to `maxPerKind` distinct facts of each kind. A fact's `ids` are all entries that contain it verbatim. */
export function sampleFacts(entries, maxPerKind, random) {
	const facts = new Map();
	for (const { id, message } of entries.filter(({ type }) => type === "message")) {
		for (const [kind, text] of extractFacts(message)) {
			if (kind !== "edited path" && extractUniqueWords(text).length < QUERY_WORD_COUNT) continue;
			facts.getOrInsert(`${kind}: ${text}`, { kind, text, ids: [] }).ids.push(id);
		}
	}
	return [...Map.groupBy(random.shuffle([...facts.values()]), ({ kind }) => kind).values()]
		.flatMap((group) => group.slice(0, maxPerKind))
		.map((fact) => ({ ...fact, query: generateQuery(fact.kind, fact.text, random) }));
}
