// Measures the time until each list is on the screen, beside Pi's own /resume picker. See docs/benchmarks.md.

import { execFileSync } from "node:child_process";
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { createHandoffId } from "../../src/shelf/handoff.ts";
import { createDocument } from "../../test/shelf/support.ts";
import { createScratchHome, ROOT, writeFixture } from "../../test/support/home.ts";
import { createSeededRandom } from "../../test/support/random.ts";
import { SessionWriter } from "../../test/support/session.ts";
import { startTerminal } from "../../test/support/tmux.ts";
import { generateWord } from "../support/sessions.ts";
import { computeQuantile, measureMs } from "../support/timing.ts";

const ENTRY_COUNT = 1000;
const ROUNDS = 5;

/** Each command, and the pattern of its list once all entries are loaded. */
const PATTERNS_BY_COMMAND = {
	"/resume": new RegExp(`\\(1/${ENTRY_COUNT}\\)`),
	"/sh-notes": new RegExp(` 1/${ENTRY_COUNT}`),
	"/takeover": new RegExp(` 1/${ENTRY_COUNT}`),
	"/sh-search parser": /atches in 1 session /,
	"/sh-search --project parser": /atches in \d+ sessions of this project/,
};

const random = createSeededRandom(1);
const createSentence = (wordCount) => Array.from({ length: wordCount }, () => generateWord(random)).join(" ");

/** Writes `ENTRY_COUNT` small sessions. The last one, which is returned, has `ENTRY_COUNT` notes and replies. */
function writeSessions({ agentDir, project }) {
	const directory = join(agentDir, "sessions", `--${project.slice(1).replaceAll("/", "-")}--`);
	const sessions = Array.from({ length: ENTRY_COUNT }, () =>
		new SessionWriter(project)
			.addUserMessage(`Fix the parser: ${createSentence(10)}`)
			.addToolCall("bash", { command: "make" }, createSentence(300))
			.addAssistantMessage(createSentence(50)),
	);
	for (let number = 1; number <= ENTRY_COUNT; number++) {
		const data = { version: 1, id: `F${number}`, text: createSentence(20) };
		sessions.at(-1).add({ type: "custom", customType: "handoff-note", data });
		sessions.at(-1).addAssistantMessage(`The parser ${createSentence(20)}`);
	}
	return sessions.map((session, index) => writeFixture(join(directory, `${index}.jsonl`), String(session))).at(-1);
}

function writeHandoffs({ dataDirectory, project, env }) {
	const document = createDocument();
	const saveArguments = [join(ROOT, "bin/pi-handoff.js"), "save", "-", "--json"];
	const { id } = JSON.parse(execFileSync(process.execPath, saveArguments, { cwd: project, env, input: document }));
	const original = JSON.parse(readFileSync(join(dataDirectory, `shelf/handoffs/${id}.json`), "utf8"));
	for (let count = 1; count < ENTRY_COUNT; count++) {
		const copy = { ...original, id: createHandoffId(), title: createSentence(6) };
		writeFixture(join(dataDirectory, `shelf/handoffs/${copy.id}.json`), copy);
		writeFixture(join(dataDirectory, `shelf/documents/${copy.id}.md`), document);
	}
}

/** Opens the list twice in a new Pi, and returns both times. The first includes loading the command's code. */
async function measureList(home, file, command) {
	const pattern = PATTERNS_BY_COMMAND[command];
	const terminal = startTerminal(home, { args: ["--session", file], columns: 120, rows: 40 });
	const measureOpening = async () => {
		terminal.submitInput(command);
		const timeMs = await measureMs(() => terminal.waitForScreen(pattern));
		terminal.press("Escape");
		await terminal.waitForScreen({ test: (screen) => !pattern.test(screen) });
		return timeMs;
	};
	try {
		// The notice of the waiting handoffs is the last step of the start.
		await terminal.waitForScreen(/\/takeover/);
		return [await measureOpening(), await measureOpening()];
	} finally {
		terminal.close();
	}
}

export async function measureLists() {
	const home = createScratchHome();
	try {
		const file = writeSessions(home);
		writeHandoffs(home);
		const results = [];
		// Round 0 fills the compiler's cache, and is discarded. The commands are interleaved, so that load affects all
		// alike.
		for (let round = 0; round <= ROUNDS; round++)
			for (const command of Object.keys(PATTERNS_BY_COMMAND))
				results.push({ round, command, timesMs: await measureList(home, file, command) });
		console.log(`${ENTRY_COUNT} entries, median of ${ROUNDS}\n   first     again`);
		const measuredResults = results.filter(({ round }) => round > 0);
		for (const [command, group] of Map.groupBy(measuredResults, (result) => result.command)) {
			const medians = [0, 1].map((index) =>
				computeQuantile(
					group.map(({ timesMs }) => timesMs[index]),
					0.5,
				),
			);
			console.log(`${medians.map((timeMs) => `${timeMs.toFixed(0).padStart(5)} ms`).join("  ")}  ${command}`);
		}
	} finally {
		home.remove();
	}
}
