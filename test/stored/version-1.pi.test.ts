// Frozen samples of the data that release 0.1.0 stores. Add new samples, but never change existing ones.
import { createHash } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { writeFixture } from "../support/home.ts";
import { getDossierSection, resumeSession } from "../support/scenarios.ts";

const RECORD = {
	version: 1,
	chain: ["/sessions/first.jsonl"],
	start: { at: 1799000000000, commit: "" },
	places: 3,
	words: [
		{ id: "aaaa0001", place: 1, kind: "typed", text: "Port the importer. Never push. Use tabs." },
		{ id: "aaaa0002", place: 2, kind: "typed", text: "yes", after: { id: "bbbb0001", text: "Keep the flags?" } },
		{ id: "goal-3", place: 3, kind: "goal", text: "finish the exporter" },
	],
	rules: [
		{ id: "aaaa0001", place: 1, kind: "typed", text: "Never push." },
		{ id: "aaaa0001", place: 1, kind: "typed", text: "Use tabs." },
	],
	unpinned: [],
	files: [{ path: "src/import.ts", changed: false }],
	commands: [{ id: "cccc0001", command: "npm test", outcome: "exit 1", output: "1 failed", at: 1799000001000 }],
	skills: [{ name: "review", path: "/skills/review/SKILL.md" }],
	jobs: [{ id: "cccc0002", text: "npm run dev &" }],
	lastReply: { id: "bbbb0002", text: "Done so far." },
};

const createSessionBuilder = (data) => (session) =>
	session
		.add({ type: "custom", customType: "handoff-record", data })
		.add({ type: "custom", customType: "handoff-unpinned", data: { version: 1, text: "Use tabs.", place: 3 } })
		.addUserMessage("And now the docs.")
		.addAssistantMessage("ok");

test("a stored version 1 record is read completely", async () => {
	const { pi } = await resumeSession(createSessionBuilder(RECORD));
	await pi.handOff("/sh --now");
	const dossier = await pi.getDossier();
	expect(getDossierSection(dossier, "Rules").match(/^> .*/gm)).toEqual(["> Never push. (message #1)"]);
	for (const expectedText of [
		"#1 Port the importer.",
		'"Keep the flags?") yes',
		"finish the exporter",
		'#4 (after "Done so far.") And now the docs.',
		"src/import.ts",
		"`npm test` → exit 1",
		"review: /skills",
		"npm run dev &",
		"2 so far",
	]) {
		expect(dossier).toContain(expectedText);
	}
});

test("/sh reports a record from a later release as an error instead of ignoring it", async () => {
	const { pi } = await resumeSession(createSessionBuilder({ ...RECORD, version: 2 }));
	expect(await pi.runCommand("/sh --now")).toMatch(/record of version 2\. Update pi-blitz-handoff/);
});

test("/sh-recover resumes a version 1 journal", async () => {
	const { pi, home, file } = await resumeSession((session) =>
		session.addUserMessage("Port the importer.").addAssistantMessage("ok"),
	);
	const leaf = (await pi.sendRpc({ type: "get_entries" })).data.leafId;
	const setup = {
		model: { provider: "scripted", id: "other" },
		thinkingLevel: "low",
		tools: ["read"],
		name: "importer",
	};
	const lines = [
		{ version: 1, type: "session", file },
		{ version: 1, type: "held", prompt: { id: "p1", text: "held prompt", images: [], source: "typed" } },
		{
			version: 1,
			type: "dossier",
			dossier: { id: "d1", text: "# Handoff", carried: RECORD, starts: false, next: "", parent: file, leaf, setup },
		},
	];
	const projectHash = createHash("sha256").update(home.project).digest("hex").slice(0, 16);
	writeFixture(
		join(home.dataDirectory, "journal", projectHash, "1799000000000-0a0b0c0d.99999999-1.jsonl"),
		lines.map((line) => `\n${JSON.stringify(line)}`).join(""),
	);
	expect(await pi.handOff("/sh-recover execute")).toContain("2 rules pinned, 1 prompt delivered");
	expect(await pi.getUserMessages()).toEqual(["# Handoff", "held prompt"]);
	expect(await pi.getState()).toMatchObject({
		model: { id: "other" },
		thinkingLevel: "low",
		sessionName: "importer (hop 2)",
	});
});
