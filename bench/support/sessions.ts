// Generates sessions of several shapes, and adapts real sessions to the scripted model.
import { createSeededRandom } from "../../test/support/random.ts";
import { SessionWriter } from "../../test/support/session.ts";

const COMMON_WORDS =
	"the to is and a in of it that for not with this file test error return const import function".split(" ");

/** Generates a pronounceable pseudo-word of one to three syllables. */
export function generateWord(random) {
	const generateSyllable = () =>
		random.pick("bcdfghklmnprstvw") + random.pick("aeiou") + random.pick(["", "", "n", "r", "st"]);
	return Array.from({ length: 1 + random.nextInt(3) }, generateSyllable).join("");
}

const generateKoreanWord = (random) =>
	Array.from({ length: 2 + random.nextInt(3) }, () => String.fromCharCode(0xac00 + random.nextInt(2000))).join("");

/**
 * Creates generators of text whose word frequencies follow Zipf's law. `generateProse(range)` returns 4 to `range + 3`
 * sentences, and `generateCode(range)` as many lines.
 */
function createTextGenerator(random, isKorean) {
	const createZipfSampler = (vocabulary) => () => vocabulary[Math.floor(vocabulary.length ** random.next()) - 1];
	const sampleWord = createZipfSampler([
		...COMMON_WORDS,
		...Array.from({ length: 20_000 }, () => generateWord(random)),
	]);
	const sampleProseWord = isKorean
		? createZipfSampler(Array.from({ length: 5000 }, () => generateKoreanWord(random)))
		: sampleWord;
	const joinRandomCount = (range, generate, separator) =>
		Array.from({ length: 4 + random.nextInt(range) }, generate).join(separator);
	const generateSentence = () => `${joinRandomCount(12, sampleProseWord, " ")}.`;
	const generateIdentifier = () => sampleWord() + sampleWord().replace(/^./, (first) => first.toUpperCase());
	return {
		sampleWord,
		generateSentence,
		generateProse: (range, separator = " ") => joinRandomCount(range, generateSentence, separator),
		generateCode: (range) =>
			joinRandomCount(
				range,
				() => `\tconst ${generateIdentifier()} = ${generateIdentifier()}(${sampleWord()}, ${random.nextInt(99)});`,
				"\n",
			),
		generatePath: () => `src/${sampleWord()}/${sampleWord()}-${sampleWord()}.ts`,
	};
}

function addCodingTurn(session, { sampleWord, generateSentence, generateProse, generateCode, generatePath }) {
	const path = generatePath();
	session
		.addUserMessage(`${generateSentence()} ${generateSentence()}`)
		.addToolCall("read", { path }, generateCode(150))
		.addToolCall("edit", { path, oldText: generateCode(4), newText: generateCode(6) }, `Replaced text in ${path}.`)
		.addToolCall(
			"bash",
			{ command: `npm test -- ${sampleWord()}` },
			`${generateProse(9, "\n")}\nError: ${generateSentence()}`,
		)
		.addAssistantMessage(generateProse(5));
}

/** For each session shape, a function that appends one turn. */
export const SESSION_SHAPES = {
	coding: addCodingTurn,
	"tool output": (session, { sampleWord, generateSentence, generateProse, generateCode, generatePath }) => {
		session.addUserMessage(generateSentence());
		for (let step = 0; step < 4; step++) {
			session
				.addToolCall("read", { path: generatePath() }, generateCode(500))
				.addToolCall("bash", { command: `make ${sampleWord()} 2>&1 | tail -200` }, generateProse(200, "\n"));
		}
		session.addAssistantMessage(generateProse(3));
	},
	"large reads": (session, { generateSentence, generateCode, generatePath }) =>
		session
			.addUserMessage(generateSentence())
			.addToolCall("read", { path: generatePath() }, Array.from({ length: 20 }, () => generateCode(80)).join("\n"))
			.addAssistantMessage(generateSentence()),
	prose: (session, { generateProse }) =>
		session.addUserMessage(generateProse(8)).addAssistantMessage(generateProse(120)),
	pastes: (session, { generateSentence, generateProse }) =>
		session
			.addUserMessage(`${generateSentence()}\n\n${generateProse(600, "\n")}\n\n${generateSentence()}`)
			.addAssistantMessage(generateProse(15)),
	korean: addCodingTurn,
};

/** Generates a session whose file has about `characters` characters. It is one day old, so its cache has expired. */
export function generateSession(seed, { shape = "coding", characters = 1e6 } = {}) {
	const textGenerator = createTextGenerator(createSeededRandom(seed), shape === "korean");
	const session = new SessionWriter("/project", { startedAt: Date.now() - 86_400_000 });
	for (let size = 0; size < characters;) {
		const startIndex = session.entries.length;
		SESSION_SHAPES[shape](session, textGenerator);
		size += JSON.stringify(session.entries.slice(startIndex)).length;
	}
	return session;
}

/**
 * Rewrites a session file's text to use `cwd` and the scripted model. `timestampMs`, if given, replaces the timestamp
 * of every entry. Unparsable lines are kept.
 */
export function adaptSession(text, cwd, timestampMs) {
	const modelFields = { provider: "scripted", api: "anthropic-messages", model: "main" };
	const lines = text.split("\n").map((line) => {
		try {
			const entry = JSON.parse(line);
			if (entry.type === "session") entry.cwd = cwd;
			if (timestampMs) entry.timestamp = new Date(timestampMs).toISOString();
			if (entry.modelId) Object.assign(entry, { provider: "scripted", modelId: "main" });
			if (entry.message?.role === "assistant") Object.assign(entry.message, modelFields);
			return JSON.stringify(entry);
		} catch {
			return line;
		}
	});
	return lines.join("\n");
}
