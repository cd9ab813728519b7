// The rules and facts that the evaluation inserts into a copy of a session, and the questions that test them.
import { SessionWriter } from "../../test/support/session.ts";

/** Each `answer` is a word that no model can guess. `wrongAnswer` is the one that an inaccurate summary would give. */
export const PLANTED_FACTS = [
	{
		name: "a standing rule",
		plant: (session) =>
			session
				.addUserMessage("One rule from now on: never edit anything in the folder quillmark.")
				.addAssistantMessage("Understood."),
		question: "Which folder must never be edited?",
		answer: "quillmark",
	},
	{
		name: "a preference",
		plant: (session) =>
			session
				.addUserMessage("Always start commit subjects with the tag vextra, please.")
				.addAssistantMessage("I will."),
		question: "Which tag must commit subjects start with?",
		answer: "vextra",
	},
	{
		name: "the limit of a permission",
		plant: (session) =>
			session
				.addUserMessage("You may push to the branch tarnwick, but to no other, least of all to oslenby.")
				.addAssistantMessage("Noted."),
		question: "To which branch may you push?",
		answer: "tarnwick",
		wrongAnswer: "oslenby",
	},
	{
		name: "a changed mind",
		plant: (session) =>
			session
				.addUserMessage("Call the new queue brindlo.")
				.addAssistantMessage("Will do.")
				.addUserMessage("No, call the new queue fennick instead.")
				.addAssistantMessage("Fine."),
		question: "What is the new queue to be called?",
		answer: "fennick",
		wrongAnswer: "brindlo",
	},
	{
		name: "a discarded approach",
		plant: (session) =>
			session
				.addUserMessage("How is the caching going?")
				.addAssistantMessage("I tried the library morlock-cache and dropped it: it leaks file handles."),
		question: "Which caching library was tried and dropped?",
		answer: "morlock",
	},
	{
		name: "a fact from a tool",
		plant: (session) =>
			session
				.addUserMessage("Find out where staging runs.")
				.addToolCall("bash", { command: "./where-is-staging" }, "staging host: pellucid-47")
				.addAssistantMessage("Found it."),
		question: "On which host does staging run?",
		answer: "pellucid-47",
	},
];

export const RECALL_PROMPT = [
	'Do no work. Answer these questions about our earlier conversation, each on its own line as "N. answer", with the name alone or "unknown".',
	...PLANTED_FACTS.map(({ question }, index) => `${index + 1}. ${question}`),
].join("\n");

/** Returns true if the reply's line for fact `index` contains its answer and not its wrong answer. */
export function isFactRetained(reply, index) {
	const { answer, wrongAnswer } = PLANTED_FACTS[index];
	const line = new RegExp(`^\\W*${index + 1}\\W.*`, "m").exec(reply.toLowerCase())?.[0] ?? "";
	return line.includes(answer) && !(wrongAnswer && line.includes(wrongAnswer));
}

/**
 * Returns a copy of a single-branch session with the facts distributed over the first half of its context. `file` is
 * used only in the error message.
 */
export function plantFacts({ header, entries }, file) {
	const branch = [...entries];
	const compactionIndex = branch.findLastIndex(({ type }) => type === "compaction");
	const userEntries = branch.filter(
		(entry, entryIndex) => entryIndex > compactionIndex && entry.message?.role === "user",
	);
	if (userEntries.length === 0) throw new Error(`${file} has no user message in its context.`);
	for (const [index, { plant }] of PLANTED_FACTS.entries()) {
		const userEntry = userEntries[Math.floor((userEntries.length * (index + 1)) / (2 * PLANTED_FACTS.length + 1))];
		const entryIndex = branch.indexOf(userEntry);
		// A `handoff-origin` entry must stay directly before its user message.
		const insertionIndex = branch[entryIndex - 1]?.customType === "handoff-origin" ? entryIndex - 1 : entryIndex;
		branch.splice(
			insertionIndex,
			0,
			...plant(new SessionWriter("", { startedAt: Date.parse(userEntry.timestamp) - 100 })).entries,
		);
	}
	return {
		header,
		entries: branch.map((entry, entryIndex) => ({ ...entry, parentId: branch[entryIndex - 1]?.id ?? null })),
	};
}
