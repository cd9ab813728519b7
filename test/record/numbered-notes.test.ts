import * as fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseNoteLines } from "../../src/record/note-lines.ts";
import { formatNoteLine, MAX_NOTE_COUNT, MAX_NOTE_LENGTH, NumberedNotes } from "../../src/record/numbered-notes.ts";

const STAMP = { hop: 1, at: 1 };
const [PORT, LINKER] = ["The port is 8080.", "The linker needs -lm."];

/** Applies each of `replies`, which map a list to its section, to lists that have F1, F2, P1 and P2. */
function applyReplies(...replies) {
	const notes = new NumberedNotes();
	for (const sections of [{ findings: `${PORT}\n${LINKER}`, plan: "Write it.\nTest it." }, ...replies])
		notes.applySections((list) => sections[list] ?? "", STAMP);
	return notes;
}
const getTextsById = (notes, letter) =>
	Object.fromEntries(notes.entries.flatMap(({ id, text }) => (id.startsWith(letter) ? [[id, text]] : [])));
const applyFindings = (findings) => getTextsById(applyReplies({ findings }), "F");

describe("a writer's line", () => {
	test.each(["New fact.", "- New fact.", "* New fact.\r\n", "1. New fact.", "F9: New fact.", "New fact.\n- new  fact"])(
		"%j adds one entry with the next id",
		(line) => expect(applyFindings(line)).toEqual({ F1: PORT, F2: LINKER, F3: "New fact." }),
	);

	test.each([
		"F1: It is 90.",
		"- f1: It is 90.",
		"**F1:** It is 90.",
		"**F1**: It is 90.",
		"[F1] It is 90.",
		"F1：It is 90.",
	])("%j replaces an entry", (line) => expect(applyFindings(line)).toEqual({ F1: "It is 90.", F2: LINKER }));

	test.each(["F1: gone", "- F1: Gone.", "`F1: gone`", "F1 — done"])("%j retires an entry", (line) =>
		expect(applyFindings(line)).toEqual({ F2: LINKER }),
	);

	test.each(["None.", "- None", "", "F1:", "F1: unchanged", "F1: …", "No changes.", "F7: gone", PORT, `- F1: ${PORT}`])(
		"%j changes nothing",
		(line) => expect(applyFindings(line)).toEqual({ F1: PORT, F2: LINKER }),
	);

	test.each(["gone because of the proxy", "done in 3 seconds", "erledigt"])("the remark %j loses no text", (remark) =>
		expect(applyFindings(`F1: ${remark}`).F1).toBe(`${PORT} (${remark})`),
	);

	test.each(["P1-P2: done", "P1, P2: done", "P1: done (in abc123)\nP2: done, and verified"])(
		"%j finishes both steps",
		(line) => expect(getTextsById(applyReplies({ findings: line }), "P")).toEqual({}),
	);

	test.each(["**F1** It is 90.", "- **F1** (updated): It is 90.", "F1 (revised): It is 90.", "F1 → It is 90."])(
		"%j replaces an entry too",
		(line) => expect(applyFindings(line)).toEqual({ F1: "It is 90.", F2: LINKER }),
	);

	test.each(["P1 done", "P1: ✅ done", "P1: Done ✓", "P1: completed", "- [x] P1: Write it.", "~~P1~~: done"])(
		"%j finishes a step",
		(plan) => expect(getTextsById(applyReplies({ plan }), "P")).toEqual({ P2: "Test it." }),
	);

	test.each(["No new findings.", "None new this session.", "Nothing new.", "F1–F2 unchanged.", "Нет.", "暂无。"])(
		"%j adds no entry",
		(line) => expect(applyFindings(line)).toEqual({ F1: PORT, F2: LINKER }),
	);

	test.each(["No new tests run in CI.", "F1 opens the help.", "None of the ports is free."])("%j is an entry", (line) =>
		expect(applyFindings(line)).toEqual({ F1: PORT, F2: LINKER, F3: line }),
	);

	test.each(["in progress", "not started", "noch offen"])("the status %j does not overwrite a step", (status) =>
		expect(applyReplies({ plan: `P1: ${status}` }).get("P1").text).toBe(`Write it. (${status})`),
	);

	test("a short text replaces an entry, although they share no word", () => {
		expect(applyFindings("F1: Prefer spaces.").F1).toBe("Prefer spaces.");
		expect(applyReplies({ plan: "P1: Ship the lexer." }).get("P1").text).toBe("Ship the lexer.");
	});

	test.each(["- [ ] Ship it.", "1、Ship it.", "・Ship it."])("%j loses its list marker", (plan) =>
		expect(applyReplies({ plan }).get("P3").text).toBe("Ship it."),
	);

	test("may be a row of a table with ids, and any other table is one entry", () => {
		expect(
			applyFindings("| Id | Text |\n|---|---|\n| F1 | gone |\n| **F2** | It needs -lz. |\n| | New fact. |"),
		).toEqual({ F2: "It needs -lz.", F3: "New fact." });
		const table = "| Flag | Time |\n| --- | --: |\n| -O2 | 3 s |\n| -O3 | 4 s |";
		expect(applyFindings(`${table}\nNew fact.`)).toEqual({ F1: PORT, F2: LINKER, F3: table, F4: "New fact." });
	});

	test("keeps its indented lines, its code block and its label", () => {
		expect(applyFindings("- Calls:\n  - a\n  - b\nRun\n```\nmake\n```\n**Discarded:**\n- gcc\n- tcc")).toMatchObject({
			F3: "Calls:\n- a\n- b",
			F4: "Run\n```\nmake\n```",
			F5: "Discarded: gcc",
			F6: "Discarded: tcc",
		});
	});

	test("does not overwrite entries if the writer numbers its new ones from 1", () => {
		expect(Object.values(applyFindings("F1: Cats sleep.\nF2: Dogs bark.\nF3: Fish swim."))).toEqual([
			PORT,
			LINKER,
			"Cats sleep.",
			"Dogs bark.",
			"Fish swim.",
		]);
	});

	test("does not overwrite an entry that the same reply added", () => {
		expect(Object.values(applyFindings("Cats sleep.\nF3: Dogs bark."))).toHaveLength(4);
	});
});

test("a retired id is never reused", () => {
	const stored = applyReplies({ findings: "F2: gone" }).toStored();
	const notes = new NumberedNotes(stored);
	notes.applySections((list) => (list === "findings" ? "F2: Something else." : ""), STAMP);
	expect(getTextsById(notes, "F")).toEqual({ F1: PORT, F3: "Something else." });
});

test("a long text is split, and the stored lists drop their oldest entries but no open step", () => {
	const text = "word ".repeat(2000).trim();
	const parts = Object.values(applyFindings(text)).slice(2);
	expect([parts.join(" "), parts.every(({ length }) => length <= MAX_NOTE_LENGTH)]).toEqual([text, true]);
	const findings = Array.from({ length: MAX_NOTE_COUNT }, (_, index) => `Fact ${index}.`).join("\n");
	const ids = applyReplies({ findings })
		.toStored()
		.entries.map(({ id }) => id);
	expect([ids.length, ...ids.slice(0, 3)]).toEqual([MAX_NOTE_COUNT, "P1", "P2", "F5"]);
});

const fragments = [
	"F1",
	"F2",
	"P1",
	"F30",
	":",
	" ",
	"  ",
	"\n",
	"\r\n",
	"- ",
	"**",
	"```",
	"#",
	"None",
	"cat",
	"é",
	"1.",
	"-",
];
const sections = fc.array(fc.constantFrom(...fragments), { maxLength: 30 }).map((parts) => parts.join(""));

test("without a keyword, no section removes an entry or touches one that it does not name", async () => {
	await fc.assert(
		fc.property(sections, (findings) => {
			const notes = applyReplies({ findings });
			expect(["F1", "F2", "P1"].map((id) => notes.get(id)?.text)).toEqual(Array(3).fill(expect.stringMatching(/\S/)));
			expect(notes.get("P2").text).toBe("Test it.");
		}),
		{ seed: 1, numRuns: 1000 },
	);
});

test("every rendered entry is read back as one entry with its id", async () => {
	await fc.assert(
		fc.property(sections, (findings) => {
			const { entries } = applyReplies({ findings: `- cat\n${findings}` });
			const lines = parseNoteLines(entries.map(formatNoteLine).join("\n"));
			expect(lines.map(({ id }) => id)).toEqual(entries.map(({ id }) => id));
		}),
		{ seed: 2, numRuns: 1000 },
	);
});
