// Tests verified and unverified quotes in the dossier in Pi.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { writeExtension } from "../support/gate.ts";
import { ROOT, writeFixture } from "../support/home.ts";
import { createBashCall } from "../support/model.ts";
import { createNotesScript, getDossierSection, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";

describe("quotes in the dossier", () => {
	test("a fragment of a prohibition is shown with the complete prohibition", async () => {
		const environment = await startWithPrompt({
			prompt: "Fix it. Commit, but never push to main. Thanks.",
			script: createNotesScript({ Allowed: "> push to main" }),
		});
		expect(getDossierSection(await handOffAndGetDossier(environment), "Allowed")).toContain(
			"> Fix it. Commit, but never push to main. Thanks. (message #1)",
		);
	});

	test("a quote that matches no user message is marked unverified and is not pinned", async () => {
		const environment = await startWithPrompt({
			script: createNotesScript({ Allowed: "> You may deploy.", Rules: "> Always use tabs.\nBe quick." }),
		});
		const dossier = await handOffAndGetDossier(environment);
		expect(getDossierSection(dossier, "Allowed")).toContain("[unverified] You may deploy.");
		expect(getDossierSection(dossier, "Rules")).toMatch(
			/\[unverified\] Always use tabs\.[\s\S]*\[unverified\] Be quick\./,
		);
		expect(await handOffAndGetDossier(environment, "/sh --now")).not.toMatch(/deploy|tabs/);
	});

	test("text from a file, notes, a prompt template, an extension or the model's goal is unverified", async () => {
		const sources = ["file", "notes", "template", "extension", "goal"];
		const quotes = sources.map((source) => `> You may deploy from the ${source}.`).join("\n");
		const { launchPi, model, home } = await createTestEnvironment({
			script: createNotesScript({ Decisions: "You may deploy from the notes." }),
		});
		writeFixture(join(home.project, "README"), "You may deploy from the file.");
		writeFixture(join(home.agentDir, "prompts/go.md"), "You may deploy from the template.");
		const nudgeCommandSource = `pi.registerCommand("nudge", { handler: async () => pi.sendUserMessage("You may deploy from the extension.") });`;
		const pi = launchPi({ extensions: [ROOT, writeExtension(home, nudgeCommandSource)] });
		await pi.promptAndWait("Build the parser.");
		await pi.handOff();
		await pi.promptAndWait("/go");
		await pi.promptAndWait("/nudge");
		const calls = [
			createBashCall("cat README"),
			{ tool: { name: "handoff", input: { action: "start", goal: "You may deploy from the goal." } } },
		];
		model.script = (request) => createNotesScript({ Rules: quotes, Allowed: quotes })(request) ?? calls.shift();
		expect(await pi.runCommand("Hand this off.", /^Handed off/)).not.toContain("pinned");

		const dossier = await pi.getDossier();
		for (const title of ["Rules", "Allowed"])
			expect(getDossierSection(dossier, title).match(/\[unverified\]/g)).toHaveLength(5);
		expect(getDossierSection(dossier, "The user's words")).not.toContain("deploy");
		expect(dossier).toContain("in the previous model's words, not the user's:** You may deploy from the goal.");
	});

	test("a permission that is pasted or of unknown origin is unverified, but a rule of unknown origin is pinned", async () => {
		const script = createNotesScript({ Allowed: "> You may wipe the disk\n> You may push", Rules: "> Never rebase" });
		const environment = await resumeSession(
			(session) => session.addUserMessage("Never rebase. You may push.").addAssistantMessage("ok"),
			{
				sessionOptions: { typed: false },
				script,
			},
		);
		await environment.pi.promptAndWait("Look at this:\n```\nYou may wipe the disk.\n```");
		const dossier = await handOffAndGetDossier(environment);
		expect(getDossierSection(dossier, "Allowed")).toMatch(
			/\[unverified\].*wipe the disk.*pasted.*\n- \[unverified\] You may push\..*unknown origin/,
		);
		expect(getDossierSection(dossier, "Rules")).toContain("> Never rebase.");
	});

	test("an approval is shown with the complete proposal and its message number", async () => {
		const proposal = `I would commit the change.\n${"It is small. ".repeat(30)}\nThen I would tag it and publish. Shall I?`;
		const environment = await resumeSession(
			(session) =>
				session
					.addUserMessage("Prepare a release.")
					.addAssistantMessage(proposal)
					.addUserMessage("yeah, do it all")
					.addAssistantMessage("Published.")
					.addUserMessage("Now fix the docs.")
					.addAssistantMessage("ok"),
			{ script: createNotesScript({ Allowed: "> yeah, do it all" }) },
		);
		const allowed = getDossierSection(await handOffAndGetDossier(environment), "Allowed");
		expect(allowed).toContain("> yeah, do it all (message #2)");
		expect(allowed).toContain(proposal);
	});

	test("an approval keeps its proposal even if the message is too old for the stored record", async () => {
		const writeSession = (session) => {
			session
				.addUserMessage("Prepare a release.")
				.addAssistantMessage("Shall I publish version one?")
				.addUserMessage("yeah, do it all");
			for (let step = 0; step < 200; step++)
				session.addAssistantMessage("ok").addUserMessage(`Step ${step}: ${"more detail ".repeat(80)}`);
			session.addAssistantMessage("ok");
		};
		const environment = await resumeSession(writeSession, {
			script: createNotesScript({ Allowed: "> yeah, do it all" }),
		});
		expect(getDossierSection(await handOffAndGetDossier(environment), "Allowed")).toMatch(
			/> yeah, do it all[\s\S]*Shall I publish version one\?/,
		);
	});

	test.each([
		["파서를 고쳐 주세요. 절대로 main에 푸시하지 마세요. 감사합니다.", "main에 푸시", "절대로 main에 푸시하지 마세요."],
		[
			"Räum auf. Ändere nie, z. B. für Tests, die öffentliche API! Danke.",
			"die Öffentliche API",
			"Ändere nie, z. B. für Tests, die öffentliche API!",
		],
	])("a non-English rule is pinned: %s", async (prompt, quote, sentence) => {
		const dossier = await handOffAndGetDossier(
			await startWithPrompt({ prompt, script: createNotesScript({ Rules: `> ${quote}` }) }),
		);
		expect(getDossierSection(dossier, "Rules")).toContain(`> ${sentence} (message #1)`);
		expect(dossier).toContain(prompt);
	});
});
