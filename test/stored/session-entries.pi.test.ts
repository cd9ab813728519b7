// Frozen samples of the data that release 0.2.0 stores. Add new samples, but never change existing ones.

import { createHash } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { buildRecord } from "../../src/record/build.ts";
import { readPiTranscript } from "../../src/transcript/pi/files.ts";
import { writeFixture } from "../support/home.ts";
import { PIXEL_IMAGE } from "../support/pixel.ts";
import { createNotesScript, getDossierSection, resumeSession } from "../support/scenarios.ts";
import { readSessionEntries } from "../support/session.ts";
import { getSectionQuotes, handOffAndGetDossier, runLookups } from "../support/user-messages.ts";

const EMPTY_RECORD = {
	...{ version: 1, chain: [], start: { at: 1799000000000 }, places: 0 },
	...{ words: [], rules: [], unpinned: [], files: [], commands: [], skills: [], jobs: [] },
};

function writeJournal(home, ...lines) {
	const projectHash = createHash("sha256").update(home.project).digest("hex").slice(0, 16);
	writeFixture(
		join(home.dataDirectory, "journal", projectHash, "1799000000000-0a0b0c0d.1-4242-0123456789ab.jsonl"),
		lines.map((line) => `\n${JSON.stringify({ version: 1, ...line })}`).join(""),
	);
}

test("/sh-recover resumes a journal from another container without a lease and restores its tools", async () => {
	const { pi, home, file, model } = await resumeSession((session) =>
		session.addUserMessage("Port the importer.").addAssistantMessage("ok"),
	);
	const otherFile = writeFixture(join(home.root, "other.jsonl"), "");
	const setup = { thinkingLevel: "low", tools: ["read"], toolsOff: ["bash", "mcp__tickets__close"] };
	const dossier = { id: "d1", text: "# Handoff", starts: false, next: "", parent: otherFile, leaf: "", setup };
	writeJournal(home, { type: "dossier", dossier: { ...dossier, carried: { ...EMPTY_RECORD, chain: [file] } } });
	await pi.handOff("/sh-recover execute");
	expect(pi.getNotices()).toContainEqual(expect.stringMatching(/state of other extensions was not carried/));
	await pi.promptAndWait("Go on.");
	expect(model.requests.at(-1).tools).toEqual(["read"]);
});

test("stored background notes are used even if the template has changed", async () => {
	const { pi } = await resumeSession((session) => {
		session.addUserMessage("Port the importer.").addAssistantMessage("ok");
		const covers = JSON.parse(session.toString().trim().split("\n").at(-1)).id;
		const data = { version: 1, sections: { Decisions: "Keep the old flags." }, covers, request: "0123456789abcdef" };
		session.add({ type: "custom", customType: "handoff-notes", data });
	});
	await pi.handOff("/sh --now");
	expect(await pi.getDossier()).toContain("Keep the old flags.");
});

test("/sh-recover restores a journal's dossier images and the typed text of held prompts", async () => {
	const { pi, home, file } = await resumeSession((session) =>
		session.addUserMessage("Port the importer.").addAssistantMessage("ok"),
	);
	const leaf = (await pi.sendRpc({ type: "get_entries" })).data.leafId;
	const setup = { thinkingLevel: "low", tools: ["read"] };
	const dossier = {
		id: "d1",
		text: "# Handoff",
		images: [PIXEL_IMAGE],
		carried: EMPTY_RECORD,
		starts: false,
		next: "",
	};
	const createHeldLine = (id) => ({
		type: "held",
		prompt: {
			id,
			text: `You may sell it.\nRead mail ${id}.`,
			images: [],
			source: "typed",
			byHand: [`Read mail ${id}.`],
		},
	});
	writeJournal(home, createHeldLine("p1"), createHeldLine("p2"), {
		type: "dossier",
		dossier: { ...dossier, parent: file, leaf, setup },
	});
	await pi.handOff("/sh-recover execute");
	await pi.waitForIdle();
	const entries = readSessionEntries((await pi.getState()).sessionFile);
	expect(entries.find(({ message }) => message?.role === "user").message.content).toContainEqual(PIXEL_IMAGE);
	const origins = entries.filter(({ customType }) => customType === "handoff-origin");
	expect(origins.map(({ data }) => data.byHand)).toEqual([undefined, ["Read mail p1."], ["Read mail p2."]]);
});

test("a stored record's outcomes, notes and open question are read completely", async () => {
	const data = {
		...EMPTY_RECORD,
		places: 2,
		words: ["Port the importer.", "Port the exporter."].map((text, index) => ({
			id: `a${index}`,
			place: index + 1,
			kind: "typed",
			text,
		})),
		outcomes: [
			{ id: "b1", place: 1, kind: "midway", calls: 9, text: "The dates are day-first." },
			{ id: "b2", place: 1, kind: "closing", calls: 9, text: "The importer is ported." },
			{ id: "b3", place: 2, kind: "failed", calls: 0, text: "not answered: 429" },
		],
		notes: { sections: { Decisions: "Keep the old flags." }, at: 1799000002000, turnsSince: 3 },
		openQuestion: { id: "b4", text: "Shall I drop the CSV format?" },
		lastReply: { id: "b5", text: "Nothing new." },
	};
	const { pi } = await resumeSession((session) => {
		session.add({ type: "custom", customType: "handoff-record", data });
		session.add({ type: "message", message: { role: "bashExecution", command: "ls", output: "", exitCode: 0 } });
	});
	await pi.handOff("/sh --now");
	const dossier = await pi.getDossier();
	expect(getDossierSection(dossier, "How each request ended").match(/^- .*/gm)).toEqual([
		"- #1, midway → The dates are day-first.",
		"- #1 → The importer is ported.",
		"- #2 → not answered: 429",
	]);
	expect(getDossierSection(dossier, "Decisions")).toContain("- D1: Keep the old flags.");
	expect(dossier).toContain("Shall I drop the CSV format?");
});

test("stored origins distinguish pasted and rewritten text from typed text", async () => {
	const writeSession = (session) => {
		session.typed = false;
		for (const [origin, text] of [
			[{ source: "typed", byHand: ["You may tag it."] }, "You may sell it.\n\nYou may tag it."],
			[{ source: "unknown" }, "You may wipe it."],
		]) {
			const data = { version: 1, timestamp: session.clockMs + 1, ...origin };
			session
				.add({ type: "custom", customType: "handoff-origin", data })
				.addUserMessage(text)
				.addAssistantMessage("ok");
		}
	};
	const Allowed = ["sell", "tag", "wipe"].map((action) => `> You may ${action} it.`).join("\n");
	const dossier = await handOffAndGetDossier(
		await resumeSession(writeSession, { script: createNotesScript({ Allowed }) }),
	);
	expect(getSectionQuotes(dossier, "Allowed")).toEqual(["You may tag it. (message #1)"]);
	expect(dossier).toMatch(/#2\?.* You may wipe it\./);
});

test("stored handoff-start and handoff-taken entries are read", async () => {
	const environment = await resumeSession((session) => {
		const addEntry = (name, data) =>
			session.add({ type: "custom", customType: `handoff-${name}`, data: { version: 1, ...data } });
		addEntry("start", { commit: "1111111111111111111111111111111111111111", deleted: ["old.ts"] });
		addEntry("taken", { id: "20270104-3fa9c21b", note: "Over to you" });
		session.addUserMessage("Port the importer.").addAssistantMessage("ok");
	});
	expect(buildRecord(readPiTranscript(environment.file)).start).toMatchObject({
		commit: "1".repeat(40),
		deleted: ["old.ts"],
	});
	expect(await runLookups(environment, { action: "show" })).toContain("20270104-3fa9c21b");
});

test("/sh reuses stored background notes whose request hash matches the template", async () => {
	const { pi, model } = await resumeSession((session, home) => {
		const template = '{{#note "Decisions" words=50}}What was decided.{{/note}}\n{{> userWords}}';
		writeFixture(join(home.dataDirectory, "templates/short.hbs"), template);
		session.addUserMessage("Port the importer.").addAssistantMessage("ok");
		const covers = session.entries.at(-1).id;
		const data = { version: 1, sections: { Decisions: "Keep the old flags." }, covers, request: "da106c82c43a0921" };
		session.add({ type: "custom", customType: "handoff-notes", data });
	});
	await pi.handOff("/sh --template short");
	expect(await pi.getDossier()).toContain("Keep the old flags.");
	expect(model.requests).toEqual([]);
});
