// Frozen samples of the data with which release 0.3.0 redacts and recovers. Add new samples, but never change existing
// ones.
import { createHash } from "node:crypto";
import { join } from "node:path";
import { expect, test } from "vitest";
import { commitFiles } from "../record/support.ts";
import { runCliJson } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";
import { getDossierSection, resumeSession } from "../support/scenarios.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";

const STARTED_AT = 1799000000000;
const [GLOBEX, INITECH, WENDELINE] = ["1969.1.1969.W8GgjSjkD-e", "659.1.659.TNwaQgf0WwP", "364.1.364.57mps-QWSMJ"];
const EMPTY_LISTS = { chain: [], words: [], rules: [], unpinned: [], files: [], commands: [], skills: [], jobs: [] };
const RECORD = { version: 1, start: { at: STARTED_AT, earliest: STARTED_AT - 1000 }, places: 0, ...EMPTY_LISTS };
const addEntry = (session, customType, data) => session.add({ type: "custom", customType, data });

test("a chain's deletion file, a restored phrase and a withheld phrase are applied", async () => {
	const environment = await resumeSession((session, home) => {
		const deletion = { version: 1, at: 1799000005000, phrases: [GLOBEX], hidden: [GLOBEX], secrets: [] };
		writeFixture(join(home.dataDirectory, "deletions/1799000000000-1799000005000.json"), deletion);
		const struck = [{ at: 1799000004000, phrases: [INITECH], hidden: [INITECH], restored: [INITECH] }];
		addEntry(session, "handoff-record", { ...RECORD, struck });
		const { id } = session.addUserMessage("Ask Wendeline first.").entries.at(-1);
		addEntry(session, "handoff-withheld", { version: 1, ids: [id], phrases: { [id]: [WENDELINE] } });
		session.addAssistantMessage("Globex and Initech agree.");
	});
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(dossier).toContain("#1 Ask [left out of the context by an extension] first.");
	expect(dossier).toContain("> [deleted] and Initech agree.");
});

test("a start entry with tips and uncommitted files decides which commits are the work's", async () => {
	const environment = await resumeSession(
		(session, home) => {
			commitFiles(home, { "a.js": "1" });
			const commit = home.git("rev-parse", "HEAD");
			home.git("commit", "--allow-empty", "-m", "Later");
			writeFixture(join(home.project, "a.js"), "2");
			addEntry(session, "handoff-start", {
				version: 1,
				commit,
				deleted: [],
				uncommitted: ["AAAAAAAAAAA"],
				tips: [commit],
			});
			session.addUserMessage("Port the importer.").addAssistantMessage("ok");
		},
		{ sessionOptions: { startedAt: Date.now() + 3_600_000 } },
	);
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(getDossierSection(dossier, "Git")).toContain("1 commit since the work began");
	expect(getDossierSection(dossier, "Files")).toMatch(/^- Changed.*: a\.js/);
});

test("a journal with a consumed prompt and a pending save is recovered, with the roles of its record", async () => {
	const { pi, home, file } = await resumeSession((session) =>
		session.addUserMessage("Port the importer.").addAssistantMessage("ok"),
	);
	const text =
		"## Start & intent\n### Grants\n> You may push.\n## Journey\n## Current state\n## What's left\n## Open questions";
	const dossier = {
		...{ id: "d1", text, task: "Port it", next: "", starts: false, decoratedTexts: [], parent: file },
		leaf: (await pi.sendRpc({ type: "get_entries" })).data.leafId,
		carried: { ...RECORD, roles: { Grants: "permissions" } },
		setup: { thinkingLevel: "low", tools: ["read"] },
		pending: { edit: false, shelf: { id: "20270108-0a0b0c0d" } },
	};
	const lines = [
		{ type: "held", prompt: { id: "p1", text: "eaten", images: [], source: "typed" } },
		{ type: "consumed", id: "p1" },
		{ type: "dossier", dossier },
	];
	const projectHash = createHash("sha256").update(home.project).digest("hex").slice(0, 16);
	writeFixture(
		join(home.dataDirectory, "journal", projectHash, "1799000000000-0a0b0c0d.1-4242-0123456789ab.jsonl"),
		lines.map((line) => `\n${JSON.stringify({ version: 1, ...line })}`).join(""),
	);
	expect(await pi.runCommand("/sh-recover inspect", /^(?!An interrupted)/)).toMatch(/: the dossier$/);
	await pi.runCommand("/sh-recover execute", /^Saved handoff 20270108-0a0b0c0d/);
	expect((await runCliJson(home, ["show", "0a0b0c0d"])).document).toContain("### Grants\nNone.");
});
