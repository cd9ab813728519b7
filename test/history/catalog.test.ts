import { appendFileSync, mkdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, it } from "vitest";
import { writeFixture } from "../support/home.ts";
import { addRecordEntry, createTestChain, getLastEntryId } from "./support.ts";

const formatLocations = (findHits) =>
	findHits.map(({ excerpt, location }) => `${excerpt}: ${location.replace(/^.*? · /, "")}`).sort();

describe("session chain", () => {
	it("follows parentSession links over twenty sessions and stops at a cycle", () => {
		const chain = createTestChain();
		const sessions = Array.from({ length: 20 }, (_, index) => chain.addSession().addUserMessage(`request${index}x`));
		sessions[0].header.parentSession = sessions[10].file;
		expect(chain.openHistory().findHits("request0x")[0].location).toMatch(/session 1 of 21$/);
	});

	it.each([
		["it was deleted or moved", () => {}],
		["it is not a file", (file) => mkdirSync(file)],
		["it is not a session of Pi, Claude Code or Codex", (file) => writeFixture(file, "hello")],
	])("skips a session file and reports that %s", (problem, replaceFile) => {
		const chain = createTestChain();
		const [first, second] = [
			chain.addSession().addUserMessage("quokka one"),
			chain.addSession().addUserMessage("quokka two"),
		];
		const current = addRecordEntry(chain.addSession(), { chain: [first.file, second.file] });
		const { searchHistory, findHits, readText } = chain.openHistory(current);
		expect(findHits("quokka")).toHaveLength(2);
		rmSync(second.file);
		replaceFile(second.file);
		expect(searchHistory("quokka")).toContain(`Session 2 is left out, since ${problem}: ${second.file}`);
		expect(formatLocations(findHits("quokka"))).toEqual(["quokka one: session 1 of 3"]);
		expect(() => readText(getLastEntryId(second))).toThrow(
			new RegExp(`no id "${getLastEntryId(second)}".*\nSession 2 is left out`),
		);
	});

	it("reindexes a file that has grown and skips a corrupt line", () => {
		const chain = createTestChain();
		const first = chain.addSession().addUserMessage("quokka one");
		const { findHits, searchHistory } = chain.openHistory();
		expect(findHits("quokka")).toHaveLength(1);
		first.addAssistantMessage("lost").addAssistantMessage("quokka two");
		appendFileSync(first.file, `{"type":"mess\n${JSON.stringify(first.entries.at(-1))}\n`);
		expect(formatLocations(findHits("quokka"))).toEqual(["quokka one: session 1 of 2", "quokka two: session 1 of 2"]);
		expect(searchHistory("quokka")).toContain("Session 1 has 1 damaged line;");
	});

	it("assigns stable ids to the entries of a version 1 file without modifying it", () => {
		const chain = createTestChain();
		const legacySession = chain.addSession({ typed: false }).addUserMessage("quokka");
		legacySession.add({ type: "message", message: { role: "hookMessage", customType: "hook", content: "wombat" } });
		legacySession.header.version = undefined;
		legacySession.entries = legacySession.entries.map(({ id, parentId, ...entry }) => entry);
		const current = chain.addSession();
		const [{ id }] = chain.openHistory(current).findHits("quokka");
		const { readText, findHits } = chain.openHistory(current);
		expect(readText(id)).toMatch(/session 1 of 2\n\nquokka$/);
		expect(findHits("wombat")).toMatchObject([{ speaker: "message from an extension (hook)" }]);
		expect(readFileSync(legacySession.file, "utf8")).toBe(String(legacySession));
	});

	it("disambiguates different entries that have the same id", () => {
		const chain = createTestChain();
		for (const text of ["quokka one", "quokka two"])
			chain.addSession().addToolCall("bash", { command: "ls" }, text).entries[1].id = "same";
		const { findHits, readText } = chain.openHistory();
		expect(findHits("quokka").map(({ id }) => id)).toEqual(["same~2", "same"]);
		expect(readText("same")).toMatch(/other entries with this id: same~2 in session 2 of 3\n.*quokka one$/s);
		expect(readText("same~2")).toMatch(/quokka two$/);
		expect(readText("commands")).toMatch(/id same\n.*id same~2\n/s);
	});
});

describe("Claude Code and Codex transcripts", () => {
	const timestamp = "2026-01-01T11:30:00Z";
	const toJsonl = (lines) => lines.map((line) => JSON.stringify({ timestamp, ...line })).join("\n");
	const claudeTranscript = toJsonl([
		{
			type: "user",
			uuid: "a",
			sessionId: "claude",
			cwd: "/project",
			message: { role: "user", content: "Feed the quokka." },
		},
		{
			type: "assistant",
			uuid: "b",
			parentUuid: "a",
			message: { id: "m", content: [{ type: "text", text: "The quokka is fed." }] },
		},
	]);
	const codexTranscript = toJsonl([
		{ type: "session_meta", payload: { id: "codex", cwd: "/project" } },
		{ type: "event_msg", payload: { type: "user_message", message: "Wash the quokka." } },
	]);

	it("are searched and read like a Pi session", () => {
		const chain = createTestChain();
		const files = [
			writeFixture(join(chain.directory, "claude.jsonl"), claudeTranscript),
			writeFixture(join(chain.directory, "codex.jsonl"), codexTranscript),
		];
		const { findHits, readText } = chain.openHistory(
			addRecordEntry(chain.addSession(), {
				chain: files,
				words: [{ id: "codex-2", place: 2, kind: "typed", text: "Wash the quokka." }],
			}),
		);
		const results = findHits("quokka");
		expect(formatLocations(results)).toEqual([
			"Feed the quokka.: session 1 of 3 (Claude Code)",
			"The quokka is fed.: session 1 of 3 (Claude Code)",
			"Wash the quokka.: session 2 of 3 (Codex)",
		]);
		expect(readText(results[0].id)).toMatch(/ · user · .*Wash the quokka\.$/s);
	});

	it("a transcript from another person is not attributed to the user, and its parent links are not followed", () => {
		const chain = createTestChain();
		chain.addSession().addUserMessage("private quokka");
		const { file } = chain.addSession().addUserMessage("their quokka");
		const { findHits, readText } = chain.openHistory(
			addRecordEntry(chain.addSession(), { chain: [file], othersFiles: [file] }),
		);
		expect(findHits("quokka")).toMatchObject([{ speaker: "someone else's message, not the user's words" }]);
		expect(readText("words")).toContain(
			"### In session 1 of 2 (someone else's file, and not the user's words)\n- #1 (2026-01-02) their",
		);
	});
});

describe("forked session", () => {
	function createForkedChain() {
		const chain = createTestChain();
		const parent = chain.addSession().addUserMessage("shared quokka").addToolCall("bash", { command: "make" }, "made");
		const fork = chain.addSession();
		fork.entries = [...parent.entries];
		parent.addUserMessage("dropped quokka");
		return { chain, fork: fork.addUserMessage("forked quokka") };
	}

	it("counts shared entries once and labels the parent's later entries as abandoned", () => {
		const { findHits, readText } = createForkedChain().chain.openHistory();
		expect(formatLocations(findHits("quokka"))).toEqual([
			"dropped quokka: session 1 of 3 · on a branch that was abandoned or not handed off",
			"forked quokka: session 2 of 3",
			"shared quokka: session 2 of 3",
		]);
		expect(readText("words").match(/\w+ quokka/g)).toEqual(["shared quokka", "forked quokka"]);
		expect(readText("commands").match(/`make`/g)).toHaveLength(1);
	});

	it("hides the parent's copy of entries that an extension removed from the fork", () => {
		const { chain, fork } = createForkedChain();
		const [promptId, resultId] = [fork.entries[1].id, fork.entries[3].id];
		fork.add({ type: "context_edit", targetId: promptId, replacement: null });
		fork.add({ type: "context_edit", targetId: resultId, replacement: { content: "withheld" } });
		const { searchHistory, readText } = chain.openHistory();
		expect(searchHistory("shared made")).toContain("Nothing found");
		expect(() => readText(promptId)).toThrow(/no id/);
		expect(readText(resultId)).toMatch(/withheld$/);
	});

	it("excludes the parent's copy of entries that are still in the fork's context", () => {
		const { chain, fork } = createForkedChain();
		expect(chain.openHistory(fork).findHits("quokka")).toMatchObject([{ excerpt: "dropped quokka" }]);
	});
});

describe("branch abandoned with /tree", () => {
	function createBranchedChain() {
		const chain = createTestChain();
		const session = chain.addSession().addAssistantMessage("root");
		const ids = ["first quokka", "second quokka"].map((text) => {
			session.add({ type: "label", parentId: session.entries[0].id }).addUserMessage(text);
			return getLastEntryId(session);
		});
		return { chain, ids, file: session.file };
	}
	const getAbandonedExcerpts = ({ findHits }) =>
		findHits("quokka").flatMap(({ location, excerpt }) => (/abandoned/.test(location) ? excerpt : []));

	it("is labelled in search results and excluded from the user messages", () => {
		const history = createBranchedChain().chain.openHistory();
		expect(getAbandonedExcerpts(history)).toEqual(["first quokka"]);
		expect(history.readText("words").match(/\w+ quokka/g)).toEqual(["second quokka"]);
	});

	it("is determined from the next session's record", () => {
		const { chain, ids, file } = createBranchedChain();
		const words = [{ id: ids[0], place: 1, kind: "typed", text: "first quokka" }];
		expect(
			getAbandonedExcerpts(chain.openHistory(addRecordEntry(chain.addSession(), { chain: [file], words, places: 1 }))),
		).toEqual(["second quokka"]);
	});
});

it("the history follows the branchedFrom link of a version 1 session", () => {
	const { addSession, openHistory } = createTestChain();
	const { file } = addSession().addUserMessage("The okapi table is frozen.");
	Object.assign(addSession({ parentSession: undefined }).addUserMessage("Go on.").header, { branchedFrom: file });
	expect(openHistory().findHits("okapi")).toHaveLength(1);
});
