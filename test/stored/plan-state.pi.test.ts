// A frozen sample of plan mode, an approved plan and a stopped job, as release 0.3.0 stores them. Add new samples, but
// never change existing ones.
import { expect, test } from "vitest";
import { getDossierSection, resumeSession } from "../support/scenarios.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";

const AT = 1799064000000;
const RECORD = {
	...{ version: 1, start: { at: AT }, chain: [], rules: [], unpinned: [], files: [], skills: [], jobs: [], places: 2 },
	words: [
		{ id: "a-1", place: 1, kind: "typed", text: "Port the importer.", at: AT, elsewhere: true },
		{ id: "a-9", place: 2, kind: "typed", text: "Port the exporter.", at: AT, elsewhere: true },
	],
	commands: [
		{ id: "a-5", command: "npm start", outcome: "stopped", output: "", at: AT },
		{ id: "a-7", command: "make", outcome: "outcome not recorded", output: "", at: AT },
	],
	approvedPlan: { id: "a-3p", text: "Read, then port.", place: 1 },
	planMode: { place: 2 },
};

test("plan mode and an approved plan survive a handoff in Pi", async () => {
	const environment = await resumeSession((session) => {
		session.add({ type: "custom", customType: "handoff-record", data: RECORD });
		session.add({ type: "message", message: { role: "bashExecution", command: "ls", output: "", exitCode: 0 } });
	});
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(dossier).toContain("plan mode at message #2: no edit was allowed");
	expect(getDossierSection(dossier, "The plan that the user approved")).toMatch(/after #1.*\n> Read, then port\./);
	expect(getDossierSection(dossier, "Commands")).toMatch(/`npm start` → stopped\n- `make` → outcome not recorded/);
});
