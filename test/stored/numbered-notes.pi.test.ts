// Frozen samples of the numbered notes and the active task, as release 0.3.0 stores them. Add new samples, but never
// change existing ones.
import { expect, test } from "vitest";
import { getDossierSection, resumeSession } from "../support/scenarios.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";

const AT = 1799064000000;
const RECORD = {
	...{
		version: 1,
		start: { at: AT },
		chain: [],
		unpinned: [],
		files: [],
		skills: [],
		jobs: [],
		places: 2,
		notedPlaces: 2,
	},
	words: [
		{ id: "a1", place: 1, kind: "typed", text: "Port the importer.", at: AT },
		{
			id: "a2",
			place: 2,
			kind: "typed",
			text: "yes",
			at: AT,
			steers: true,
			proposal: { id: "b1", text: "1. Read. 2. Port." },
		},
	],
	rules: [{ id: "a0", place: 1, kind: "typed", text: "why so slow", at: AT, reading: "read whole files" }],
	commands: [{ id: "c1", command: "make 9", outcome: "exit 0", output: "", at: AT, similarCount: 8 }],
	outcomes: [
		{ id: "b2", place: 2, firstPlace: 1, kind: "closing", calls: 3, text: "Ported." },
		{ id: "b3", place: 2, kind: "unprompted", calls: 0, text: "The job ended." },
	],
	lastReply: { id: "b4", text: "Old news.", unprompted: true },
	numbered: {
		entries: [
			{ id: "D2", text: "Keep the flags.", hop: 1, at: AT, omitted: true },
			{ id: "F1", text: "Dates are day-first.", hop: 1, at: AT, byUser: true },
			{ id: "P1", text: "Port the exporter.", hop: 1, at: AT },
		],
		lastNumbers: { decisions: 2, findings: 4, plan: 1 },
	},
};

test("a record, the user's edits and a side task's changes are read completely", async () => {
	const environment = await resumeSession((session) => {
		session.add({ type: "custom", customType: "handoff-record", data: RECORD });
		session.add({ type: "custom", customType: "handoff-note", data: { version: 1, id: "P1" } });
		session.add({ type: "custom", customType: "handoff-note", data: { version: 1, id: "P2", text: "Ship it." } });
		const noteChanges = [
			{ list: "findings", before: "Dates are day-first.", text: "Dates are ISO." },
			{ list: "findings", text: "CI is slow." },
		];
		const details = { version: 1, id: "r1", task: "Fix it", remark: "", result: "", files: [], noteChanges };
		session.add({ type: "custom_message", customType: "handoff-report", content: "A report.", details });
		session.add({ type: "message", message: { role: "bashExecution", command: "ls", output: "", exitCode: 0 } });
	});
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(dossier.match(/^- [DFP]\d.*/gm)).toEqual([
		"- D2: Keep the flags.",
		"- F1: Dates are ISO.",
		"- F5: CI is slow.",
		"- P2: Ship it.",
	]);
	expect(getDossierSection(dossier, "What the agent proposed")).toContain("- Before #2: 1. Read. 2. Port.");
	for (const text of [
		"#1 (2027-01-0",
		"words: read whole files",
		"8 similar commands",
		"#1 to #2 → Ported.",
		"request → The job ended.",
		"not in answer to the user",
	])
		expect(dossier).toContain(text);
});
