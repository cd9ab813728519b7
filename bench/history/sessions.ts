// Builds long session chains for the search benchmark from arbitrary source sessions.
import { randomUUID } from "node:crypto";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { createPiSessionTree } from "../../src/transcript/pi/adapter.ts";
import { createSeededRandom } from "../../test/support/random.ts";
import { SessionWriter } from "../../test/support/session.ts";
import { generateWord } from "../support/sessions.ts";

/**
 * Creates a `JSON.stringify` replacer that substitutes a third of the words of five or more letters, so that no two
 * sessions of a chain have the same text.
 */
function createRewordingReplacer(random) {
	const replacements = new Map();
	const replaceWord = (word) =>
		replacements.getOrInsertComputed(word, () =>
			random.nextInt(3) === 0 ? generateWord(random) + generateWord(random) : word,
		);
	const isProse = (key) => /^(text|command|path|content|oldText|newText|summary)$/.test(key);
	return (key, value) => (typeof value === "string" && isProse(key) ? value.replace(/[a-z]{5,}/g, replaceWord) : value);
}

const createChildHeader = (file) => new SessionWriter("/project", { parentSession: file }).header;

/** Creates an empty `CurrentSession` whose parent session is `file`. */
export const createChildSession = (file) => ({
	tree: createPiSessionTree(undefined, { header: createChildHeader(file), entries: [], damagedLineCount: 0 }),
	branch: [],
	hiddenEntryIds: [],
	isLive: true,
});

/**
 * Writes `sessionCount` linked files of about `bytesPerSession` bytes, and returns their paths. The messages of
 * `sessions` are repeated as needed, and reworded on each repetition.
 */
export function writeChain(directory, sessions, sessionCount, bytesPerSession) {
	const messageEntries = sessions.flatMap(({ entries }) => entries).filter(({ type }) => type === "message");
	const random = createSeededRandom(1);
	const files = [];
	let [usedCount, replacer] = [0, undefined];
	while (files.length < sessionCount) {
		const lines = [JSON.stringify(createChildHeader(files.at(-1)))];
		for (let size = 0, parentId = null; size < bytesPerSession; usedCount++) {
			if (usedCount > 0 && usedCount % messageEntries.length === 0) replacer = createRewordingReplacer(random);
			const id = randomUUID().slice(0, 8);
			lines.push(JSON.stringify({ ...messageEntries[usedCount % messageEntries.length], id, parentId }, replacer));
			size += Buffer.byteLength(lines.at(-1)) + 1;
			parentId = id;
		}
		files.push(join(directory, `chain-${files.length}.jsonl`));
		writeFileSync(files.at(-1), `${lines.join("\n")}\n`);
	}
	return files;
}
