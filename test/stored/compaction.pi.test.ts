// Frozen samples of what an automatic compaction stores in release 0.3.0. Add new samples, but never change existing
// ones.
import { join } from "node:path";
import { expect, test } from "vitest";
import { loadSettings } from "../../src/settings/loader.ts";
import { writeFixture } from "../support/home.ts";
import { getDossierSection, resumeSession } from "../support/scenarios.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";

const AT = 1799064000000;

test("a compaction whose record also covers its kept turns is read completely, with each message once", async () => {
	const environment = await resumeSession((session) => {
		session.addUserMessage("Port the importer.").addAssistantMessage("Started.");
		const firstId = session.entries.at(-2).id;
		session.addUserMessage("Keep the flags.");
		const keptId = session.entries.at(-1).id;
		session.addAssistantMessage("Kept.");
		const handoff = {
			...{ version: 1, start: { at: AT }, chain: [], unpinned: [], files: [], skills: [], jobs: [], commands: [] },
			...{ places: 2, notedPlaces: 1, rules: [] },
			words: [
				{ id: firstId, place: 1, kind: "typed", text: "Port the importer.", at: AT },
				{ id: keptId, place: 2, kind: "typed", text: "Keep the flags.", at: AT },
			],
			numbered: { entries: [{ id: "F1", text: "Dates are day-first.", hop: 1, at: AT }], lastNumbers: { findings: 1 } },
		};
		const fields = { summary: "# Handoff", firstKeptEntryId: keptId, tokensBefore: 9000, fromHook: true };
		session.add({ type: "compaction", ...fields, details: { handoff } });
		session.addUserMessage("Now the exporter.").addAssistantMessage("Done.");
	});
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(getDossierSection(dossier, "The user's words").match(/^- #\d/gm)).toEqual(["- #1", "- #2", "- #3"]);
	expect(dossier).toContain("- F1: Dates are day-first.");
});

test("Pi's summary after a fallback entry gets the user's messages", async () => {
	const { pi, model, home } = await resumeSession((session) => {
		session.addUserMessage("Port the importer.").addAssistantMessage("Started.");
		const firstKeptEntryId = session.entries.at(-1).id;
		session.add({ type: "custom", customType: "handoff-fallback", data: { version: 1 } });
		session.add({ type: "compaction", summary: "A summary by Pi.", firstKeptEntryId, tokensBefore: 9000 });
	});
	await pi.promptAndWait("Go on.");
	expect(model.requests.at(-1).messages[0].text).toMatch(/A summary by Pi\.[\s\S]*#1 .*Port the importer\./);

	writeFixture(join(home.dataDirectory, "config.json"), '{ "compaction": "pi", "auto": { "tokens": 300000 } }');
	expect(await loadSettings(home.dataDirectory)).toMatchObject({
		settings: { compaction: "pi", auto: { tokens: 300_000 } },
	});
});
