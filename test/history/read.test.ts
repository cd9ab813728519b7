import { rmSync } from "node:fs";
import { describe, expect, it } from "vitest";
import {
	addRecordEntry,
	addUserMessage,
	createHistory,
	createStoredRecord,
	createTestChain,
	getLastEntryId,
	readAllPages,
} from "./support.ts";

describe("History.read of an entry", () => {
	it("returns the complete text across pages", async () => {
		const text = Array.from({ length: 3000 }, (_, index) => `줄 ${index} 🎉`).join("\n");
		const { session, readText } = createHistory((session) => session.addUserMessage(text));
		const id = getLastEntryId(session);
		expect(readText(id)).toContain(`id ${id} · user · 2026-01-01 11:30 UTC · session 1 of 2 · page 1 of 3\n`);
		expect(await readAllPages((page) => readText(id, page))).toBe(text);
		for (const page of [0, 1.5, 4])
			expect(() => readText(id, page)).toThrow(`has 3 pages, so there is no page ${page}.`);
	});

	it("returns a reply with its tool calls, and a tool result with its complete call", () => {
		const command = `cat <<END\n${"line\n".repeat(200)}END`;
		const { session, readText } = createHistory((session) => {
			session.addToolCall("bash", { command }, "the output");
			session.entries[0].message.content.unshift({ type: "text", text: "Writing it." });
		});
		expect(readText(session.entries[0].id)).toContain(`Writing it.\n\n[agent's bash call]\ncommand: ${command}`);
		expect(readText(getLastEntryId(session))).toContain(`[call]\ncommand: ${command}\n\n[bash result]\nthe output`);
	});

	it("returns the sections of stored notes", () => {
		const data = { version: 1, sections: { Findings: "The quokka bites." }, covers: "a" };
		const { session, readText } = createHistory((session) =>
			session.add({ type: "custom", customType: "handoff-notes", data }),
		);
		expect(readText(getLastEntryId(session))).toMatch(/agent's notes .*### Findings\nThe quokka bites\./s);
	});

	it.each(["nope", "constructor", "goal-1", ""])("throws an error that names the unknown id %j", (id) => {
		expect(() => createHistory((session) => session.addUserMessage("hi")).readText(id)).toThrow(
			`The history has no id "${id}".`,
		);
	});
});

describe("goals in the history", () => {
	const goal = { id: "goal-1", place: 1, kind: "goal", text: "Port the quokka parser, then stop." };

	it("a goal is found once and in full, although later records repeat and truncate it", () => {
		const chain = createTestChain();
		chain.addSession();
		addRecordEntry(chain.addSession(), { words: [goal] });
		addRecordEntry(chain.addSession(), { words: [goal] });
		const current = addRecordEntry(chain.addSession(), {
			words: [{ ...goal, text: "Port the quokka [cut; read id goal-1] stop." }],
		});
		const { findHits, readText } = chain.openHistory(current);
		expect(findHits("quokka")).toMatchObject([{ id: "goal-1", speaker: "user's goal" }]);
		expect(readText("goal-1")).toMatch(/session 2 of 4\n\nPort the quokka parser, then stop\.$/);
	});

	it("a goal is found in a compaction's record", () => {
		const chain = createTestChain();
		const current = chain
			.addSession()
			.add({ type: "compaction", summary: "s", details: { handoff: createStoredRecord({ words: [goal] }) } });
		expect(chain.openHistory(current).findHits("quokka")).toMatchObject([{ id: "goal-1", excerpt: goal.text }]);
	});
});

describe("History.read of a list", () => {
	function createThreeSessionChain() {
		const chain = createTestChain();
		const first = chain.addSession().addUserMessage("one").addToolCall("read", { path: "/project/a.ts" }, "a");
		first.addToolCall("bash", { command: "npm test" }, "1 failed\n\nCommand exited with code 1", { isError: true });
		const words = [
			{ id: first.entries[1].id, place: 1, kind: "typed", text: "one, as the record has it" },
			{ id: "goal-2", place: 2, kind: "goal", text: "two" },
		];
		const second = addRecordEntry(chain.addSession(), {
			words,
			places: 2,
			files: [{ path: "by-sed.ts", changed: true }],
		});
		addUserMessage(second, { source: "dossier" }, "not the user")
			.addUserMessage("three")
			.addToolCall("read", { path: "b.ts" }, "b");
		const thirdMessage = { id: second.entries.at(-3).id, place: 3, kind: "typed", text: "three" };
		const current = addRecordEntry(chain.addSession(), {
			chain: [first.file, second.file],
			words: [...words, thirdMessage],
			places: 3,
		}).addUserMessage("four");
		current
			.addToolCall("edit", { path: "a.ts" }, "ok")
			.addToolCall("bash", { command: "npm test" }, "ok")
			.addToolCall("bash", { command: "sleep 9" });
		return { first, current, ...chain.openHistory(current) };
	}
	const getListLines = (report) => report.split("\n").filter((line) => /^(- |### )/.test(line));

	it('"words" lists user messages in order, numbered as in a dossier', () => {
		expect(getListLines(createThreeSessionChain().readText("words"))).toEqual([
			"### In session 1 of 3",
			"- #1 (2026-01-01) one",
			"### In session 2 of 3",
			"- #2 (goal of an earlier handoff) two",
			"- #3 (2026-01-02) three",
			"### In this session",
			"- #4 (2026-01-03) four",
		]);
	});

	it('"words" falls back to the record for a deleted session file', () => {
		const { first, readText } = createThreeSessionChain();
		rmSync(first.file);
		expect(readText("words")).toContain("- #1 one, as the record has it\n");
	});

	it('"files" lists each path once', () => {
		expect(getListLines(createThreeSessionChain().readText("files"))).toEqual([
			"### Changed",
			"- by-sed.ts",
			"- a.ts",
			"### Read",
			"- b.ts",
		]);
	});

	it('"commands" lists every run with its outcome', () => {
		const { first, current, readText } = createThreeSessionChain();
		expect(getListLines(readText("commands"))).toEqual([
			"### In session 1 of 3",
			`- \`npm test\` → exit 1; id ${getLastEntryId(first)}`,
			"### In this session",
			`- \`npm test\` → exit 0; id ${current.entries.at(-2).id}`,
			`- \`sleep 9\` → outcome unknown; id ${getLastEntryId(current)}`,
		]);
	});
});
