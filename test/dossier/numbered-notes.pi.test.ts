// Tests that the numbered notes persist on every route and through every kind of handoff.
import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parseHits } from "../history/support.ts";
import { commitFiles } from "../record/support.ts";
import { runCli } from "../support/cli.ts";
import { callHandoffTool, createReadInput, createSearchInput } from "../support/history-tool.ts";
import { writeFixture } from "../support/home.ts";
import { extractNotesRequest, getNotesRequests } from "../support/model.ts";
import {
	createNotesScript,
	createToolLoopScript,
	getDossierSection,
	resumeSession,
	startWithPrompt,
} from "../support/scenarios.ts";
import { readSessionEntries } from "../support/session.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";

const NO_CHANGES = { Decisions: "None.", Findings: "None.", Plan: "None." };
const FIRST_NOTES = {
	Decisions: "Use tabs, for the linter.",
	Findings: "The port is 8080.\nThe linker needs -lm.",
	Plan: "Write the lexer.",
};
const FIRST_LINES = [
	"- D1: Use tabs, for the linter.",
	"- F1: The port is 8080.",
	"- F2: The linker needs -lm.",
	"- P1: Write the lexer.",
];
/** Long enough that Pi has something to compact. */
const FILLER = "Some background for the work. ".repeat(3000);

const listNoteLines = (text) => text.match(/^- [DFP]\d+: .*/gm) ?? [];

function handOffWithNotes(environment, sections, command = "/sh") {
	environment.model.script = createNotesScript({ ...NO_CHANGES, ...sections });
	return handOffAndGetDossier(environment, command);
}

async function startWithNotes(options, sections = FIRST_NOTES) {
	const environment = await startWithPrompt(options);
	await handOffWithNotes(environment, sections);
	environment.model.script = createNotesScript(NO_CHANGES);
	await environment.pi.promptAndWait("Go on.");
	return environment;
}

test("a writer returns only changes, and search marks what it retired or replaced", async () => {
	const environment = await startWithNotes();
	const dossier = await handOffWithNotes(environment, {
		Findings: "F1: The port is 9090.\nDates are day-first.",
		Plan: "P1: done\nWrite the parser.",
	});
	expect(listNoteLines(dossier)).toEqual([
		FIRST_LINES[0],
		"- F1: The port is 9090.",
		FIRST_LINES[2],
		"- F3: Dates are day-first.",
		"- P2: Write the parser.",
	]);
	const request = extractNotesRequest(getNotesRequests(environment.model).at(-1));
	expect([request.includes("carry over by themselves"), listNoteLines(request)]).toEqual([true, []]);
	const results = await callHandoffTool(
		environment,
		environment.pi,
		createSearchInput("port 8080"),
		createSearchInput("lexer"),
		createReadInput("F1"),
	);
	expect(parseHits(results[0])).toContainEqual(
		expect.objectContaining({ id: "F1-hop1", speaker: expect.stringContaining("replaced") }),
	);
	expect(parseHits(results[1])).toContainEqual(
		expect.objectContaining({ id: "P1-hop1", speaker: expect.stringContaining("retired") }),
	);
	expect(results[2]).toContain("The port is 9090.");
});

test("every template, --now and a goal pass all entries on", async () => {
	const environment = await startWithNotes();
	writeFixture(join(environment.home.dataDirectory, "templates/bare.hbs"), '{{#note "Task"}}The task.{{/note}}');
	for (const command of ["/sh --fast", "/sh --now", "/sh --template bare", "/sh --balanced Paint the shed"])
		expect(listNoteLines(await handOffWithNotes(environment, {}, command))).toEqual(FIRST_LINES);
});

test("a template can give its own title to a list", async () => {
	const environment = await startWithNotes();
	writeFixture(
		join(environment.home.dataDirectory, "templates/de.hbs"),
		'{{#note "Funde" role="findings"}}Was?{{/note}}',
	);
	const dossier = await handOffWithNotes(environment, { Funde: "F1: gone\nEs regnet." }, "/sh --template de");
	expect(listNoteLines(getDossierSection(dossier, "Funde"))).toEqual([FIRST_LINES[2], "- F3: Es regnet."]);
});

test.each([
	["the live route", {}],
	["a side call", { writerModel: "scripted/other" }],
])("after Pi's compaction, the writer still sees the entries on %s", async (_, config) => {
	const environment = await startWithNotes({ config });
	await environment.pi.promptAndWait(FILLER);
	await environment.pi.promptAndWait(FILLER);
	expect((await environment.pi.sendRpc({ type: "compact" })).success).toBe(true);
	await environment.pi.promptAndWait("Go on.");
	expect(listNoteLines(await handOffWithNotes(environment, {}))).toEqual(FIRST_LINES);
	expect(listNoteLines(getNotesRequests(environment.model).at(-1).latestText)).toEqual(FIRST_LINES);
});

test("/compact handoff: applies changes, and a later handoff keeps them", async () => {
	const environment = await startWithNotes();
	await environment.pi.promptAndWait(FILLER);
	await environment.pi.promptAndWait(FILLER);
	environment.model.script = createNotesScript({ ...NO_CHANGES, Findings: "F2: gone" });
	const { data } = await environment.pi.sendRpc({ type: "compact", customInstructions: "handoff:" });
	expect(listNoteLines(data.summary)).toEqual(FIRST_LINES.toSpliced(2, 1));
	expect(listNoteLines(await handOffAndGetDossier(environment, "/sh --now"))).toEqual(FIRST_LINES.toSpliced(2, 1));
});

test("an edit in /handoff adds, rewords and retires entries", async () => {
	const environment = await startWithNotes();
	environment.pi.answer = ({ prefill }) => ({
		value: prefill
			.replace(`${FIRST_LINES[0]}\n`, "")
			.replace("is 8080.", "is 8080 on staging.")
			.replace("-lm.", "-lm.\n- Builds are slow."),
	});
	await handOffWithNotes(environment, {}, "/handoff");
	expect(listNoteLines(await handOffAndGetDossier(environment, "/sh --now"))).toEqual([
		"- F1: The port is 8080 on staging.",
		FIRST_LINES[2],
		"- F3: Builds are slow.",
		FIRST_LINES[3],
	]);
});

test("an edit in /handoff keeps a step that begins like a keyword", async () => {
	const environment = await startWithNotes();
	environment.pi.answer = ({ prefill }) => ({ value: `${prefill}\nBe brief.` });
	await handOffWithNotes(environment, { Plan: "Done: the lexer. Remaining: the parser." }, "/handoff");
	expect(await environment.pi.runCommand("/sh-notes list")).toContain("P2: Done: the lexer. Remaining: the parser.");
});

test("/sh-notes lists, adds, edits and drops entries, and tells the agent", async () => {
	const environment = await startWithNotes();
	const { pi, model } = environment;
	expect(await pi.runCommand("/sh-notes")).toMatch(/Findings\n- F1: The port is 8080\. \(hop 1, \d{4}-\d\d-\d\d\)/);
	expect(await pi.runCommand("/sh-notes add Use API_TOKEN=made-up-token-4711")).toBe(
		"Saved F3: Use API_TOKEN=[masked]",
	);
	expect(await pi.runCommand("/sh-notes add Plan: Ship it.")).toBe("Saved P2: Ship it.");
	pi.answer = ({ prefill }) => ({ value: prefill.replace("8080", "9090") });
	await pi.runCommand("/sh-notes edit f1");
	await pi.runCommand("/sh-notes drop D1");
	expect(await pi.runCommand("/sh-notes drop D1")).toContain("There is no note D1.");
	expect(await pi.runCommand("/sh-notes purge")).toContain("Expected /sh-notes add TEXT");
	await pi.promptAndWait("Go on.");
	expect(model.requests.at(-1).text).toMatch(/F1: The port is 9090[\s\S]*dropped the numbered note D1/);
	expect(listNoteLines(await handOffWithNotes(environment, {}))).toEqual([
		"- F1: The port is 9090.",
		FIRST_LINES[2],
		"- F3: Use API_TOKEN=[masked]",
		FIRST_LINES[3],
		"- P2: Ship it.",
	]);
});

test("a shelved handoff has the entries as its edited document states them", async () => {
	const { pi, home, launchPi } = await startWithNotes();
	const [id] = /\d{8}-\w{8}/.exec(await pi.runCommand("/sh --save", /^Saved/));
	const file = join(home.dataDirectory, `shelf/documents/${id}.md`);
	writeFixture(file, readFileSync(file, "utf8").replace("8080", "9090").replaceAll("\n", "\r\n"));
	const takerPi = launchPi();
	await takerPi.promptAndWait(`/takeover ${id}`);
	expect(listNoteLines(await handOffAndGetDossier({ pi: takerPi }, "/sh --now"))).toEqual(
		FIRST_LINES.with(1, "- F1: The port is 9090."),
	);
});

test("a document without a record brings its entries, which keep their ids", async () => {
	const environment = await startWithPrompt();
	const document =
		"## Start & intent\n## Journey\n### Findings\n- F7: The port is 8080.\n- No id.\n## Current state\n## What's left\n## Open questions\n";
	const { stdout } = await runCli(environment.home, [
		"save",
		writeFixture(join(environment.home.root, "doc.md"), document),
	]);
	await environment.pi.promptAndWait(`/takeover ${/\d{8}-\w{8}/.exec(stdout)[0]}`);
	const dossier = await handOffWithNotes(environment, { Findings: "F7: The port is 9090." });
	expect(listNoteLines(dossier)).toEqual(["- F7: The port is 9090.", "- F8: No id."]);
});

test("a side task returns the user's words, its rules, commits and numbered notes, but no command that only looked", async () => {
	const environment = await startWithNotes();
	const { pi, home, model, launchPi } = environment;
	commitFiles(home, { "a.js": "1" });
	const [id] = /\d{8}-\w{8}/.exec(await pi.runCommand("/sh --save Fix the flaky test", /^Saved/));
	const sidePi = launchPi();
	await sidePi.promptAndWait(`/takeover ${id}`);
	await sidePi.runCommand("/sh-rules add Never sleep in a test.");
	await handOffWithNotes({ pi: sidePi, model }, { Findings: "F1: gone\nThe timer was the cause." });
	model.script = createToolLoopScript([
		"git commit --allow-empty -m 'Wait for the event'",
		"ls",
		"pwd",
		"cat a.js",
		"git log",
		"wc a.js",
	]);
	await sidePi.promptAndWait("Use events, because CI is slow.");
	await sidePi.runCommand("/sh --return", /^Returned/);
	const { message } = await pi.waitForEvent(({ message }) => message?.customType === "handoff-report");
	for (const text of [
		"because CI is slow",
		"Never sleep in a test.",
		"Wait for the event (not pushed)",
		"The timer was the cause.",
	])
		expect(message.content).toContain(text);
	expect(message.content).not.toMatch(/cat a\.js|The linker/);
	expect(listNoteLines(await handOffWithNotes(environment, {}))).toEqual([
		FIRST_LINES[0],
		FIRST_LINES[2],
		"- F3: The timer was the cause.",
		FIRST_LINES[3],
	]);
});

test("entries beyond their share are counted, searchable, and appended once to a result about their file", async () => {
	const environment = await startWithNotes(
		{},
		{ ...FIRST_NOTES, Findings: "src/lexer.js drops a final newline.\nThe quokka export is slow." },
	);
	const { pi, home } = environment;
	const findings = Array.from({ length: 400 }, (_, index) => `Fact ${index} is ${"rather ".repeat(12)}long.`).join(
		"\n",
	);
	const dossier = await handOffWithNotes(environment, { Findings: findings }, "/sh Speed up the quokka export");
	expect(dossier.length / 4).toBeLessThanOrEqual(8000);
	expect(dossier).toMatch(/F2: The quokka[\s\S]*Fact 399[\s\S]*P1: Write/);
	expect(dossier).toMatch(/\d+ notes cut; read id notes/);
	expect(dossier).not.toContain("final newline");
	writeFixture(join(home.project, "src/lexer.js"), "code");
	environment.model.script = createToolLoopScript(["ls", "cat src/lexer.js; exit 3", "wc src/lexer.js"]);
	await pi.promptAndWait("Look at the lexer.");
	const results = readSessionEntries((await pi.getState()).sessionFile).filter(
		({ message }) => message?.role === "toolResult",
	);
	expect(results.map((entry) => JSON.stringify(entry).includes("F1: src/lexer.js drops"))).toEqual([
		false,
		true,
		false,
	]);
	const [hits, list] = await callHandoffTool(
		environment,
		pi,
		createSearchInput("Fact 3 long"),
		createReadInput("notes"),
	);
	expect([parseHits(hits)[0].id, list]).toEqual(["F6", expect.stringContaining("- F3: Fact 0")]);
	expect(getDossierSection(await handOffAndGetDossier(environment, "/sh --now"), "Recent work")).toContain("exit 3:");
});

const OLD_RECORD = {
	version: 1,
	start: { at: 1 },
	places: 0,
	chain: [],
	words: [],
	rules: [],
	unpinned: [],
	files: [],
	commands: [],
	skills: [],
	jobs: [],
};

test.each([
	["0.1.0", {}],
	["0.2.0", { notes: { sections: { Decisions: "Decided: tabs.\nDiscarded: spaces." }, at: 1, turnsSince: 0 } }],
])("a chain that began with release %s keeps its notes", async (_, fields) => {
	const environment = await resumeSession((session) => {
		session.add({ type: "custom", customType: "handoff-record", data: { ...OLD_RECORD, ...fields } });
		session.add({
			type: "custom",
			customType: "handoff-origin",
			data: { version: 1, timestamp: 5, source: "dossier" },
		});
		const content = "# Handoff\n## Journey\n### Decisions\nDecided: tabs.\nDiscarded: spaces.\n### Files\n- a.js";
		session.add({ type: "message", message: { role: "user", content, timestamp: 5 } });
		session.addUserMessage("Go on.").addAssistantMessage("ok");
	});
	expect(listNoteLines(await handOffWithNotes(environment, {}))).toEqual([
		"- D1: Decided: tabs.",
		"- D2: Discarded: spaces.",
	]);
});
