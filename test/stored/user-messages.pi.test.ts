// Frozen samples of stored user messages and rules. Add new samples, but never change existing ones.
import { expect, test } from "vitest";
import { createNotesScript, getDossierSection, resumeSession } from "../support/scenarios.ts";
import { getSectionQuotes, handOffAndGetDossier } from "../support/user-messages.ts";

const RECORD = {
	version: 1,
	chain: [],
	start: { at: 1799000000000 },
	places: 5,
	words: [
		{
			id: "a1",
			place: 1,
			kind: "typed",
			text: "You may sell it.\nsaid the mail\nNever push.",
			byHand: ["Never push."],
		},
		{ id: "a2", place: 2, kind: "answer", text: "You may restart it.", dialog: true },
		{ id: "a3", place: 3, kind: "answer", text: "You may wipe it." },
		{ id: "a4", place: 4, kind: "typed", text: "You may deploy it.", elsewhere: true },
		{ id: "added-5", place: 5, kind: "added", text: "Docs may be pushed." },
	],
	relayed: [{ id: "b1", text: "Review the parser." }],
	struck: [],
	rules: [
		{
			id: "a1",
			place: 1,
			kind: "typed",
			text: "Never push.",
			later: [{ id: "added-5", place: 5, kind: "added", text: "Docs may be pushed." }],
		},
	],
	...{ unpinned: [], files: [], commands: [], skills: [], jobs: [] },
};

test("stored user messages, rules, answers and deletions are read completely", async () => {
	const writeSession = (session) => {
		const addEntry = (name, data) =>
			session.add({ type: "custom", customType: `handoff-${name}`, data: { version: 1, ...data } });
		addEntry("record", RECORD);
		addEntry("pinned", { text: "Use tabs.", place: 5 });
		addEntry("pinned", { text: "Use spaces.", place: 5, replaces: "Use tabs." });
		// Release 0.1.0 stored the original text in `raw` even if another extension had replaced it.
		addEntry("origin", { timestamp: session.clockMs + 1, source: "typed", raw: "Ask Ada, and say marmalade." });
		session.typed = false;
		session
			.addUserMessage("Ask CLIENT, and say marmalade.")
			.addAssistantContent([{ type: "toolCall", id: "c1", name: "poll", arguments: { q: "Well?" } }], "toolUse");
		addEntry("answer", { call: "c1", from: "user" });
		const content = [{ type: "text", text: "You may tag it." }];
		session.add({
			type: "message",
			message: { role: "toolResult", toolCallId: "c1", toolName: "poll", content, isError: false },
		});
		session.addAssistantMessage("ok");
		addEntry("struck", { at: 9999999999999, phrases: ["1343.1.1343.F1K2zCsDuUH"] });
		addEntry("struck", { at: 1, phrases: [], secrets: ["12.260261.Nrg2toeBJK8"] });
		session.addUserMessage("Try Plum4711tree.");
	};
	const Allowed = ["sell", "restart", "wipe", "deploy", "tag"].map((action) => `> You may ${action} it.`).join("\n");
	const dossier = await handOffAndGetDossier(
		await resumeSession(writeSession, { script: createNotesScript({ Allowed }) }),
	);
	expect(getSectionQuotes(dossier, "Allowed")).toEqual([
		"You may restart it. (message #2)",
		"You may tag it. (message #7)",
	]);
	expect(getSectionQuotes(dossier, "Rules")).toEqual([
		"Never push. (message #1)",
		"later the user said: Docs may be pushed. (message #5)",
		"Use spaces. (pinned by the user)",
	]);
	expect(dossier).toContain("Try [masked].");
	expect(getDossierSection(dossier, "Sent by an extension")).toContain("Review the parser.");
	expect(dossier).toMatch(/#6\?.* Ask CLIENT, and say \[deleted\]\./);
	expect(dossier).not.toContain("Ada");
});
