// Tests the content and the token budget of the dossier that a new Pi session receives.

import { globSync, readFileSync, rmSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { writeExtension } from "../support/gate.ts";
import { ROOT, writeFixture } from "../support/home.ts";
import { createBashCall } from "../support/model.ts";
import { createNotesScript, getDossierSection, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";

describe("dossier record", () => {
	test.each(["in a repository", "without git"])(
		"lists files changed by tools and by the shell, %s",
		async (variant) => {
			const { launchPi, model, home } = await createTestEnvironment();
			for (const name of ["a.txt", "b.txt", "c.txt", "untouched.txt"]) writeFixture(join(home.project, name), "old\n");
			home.git("add", ".");
			home.git("commit", "-m", "before");
			if (variant === "without git") rmSync(join(home.project, ".git"), { recursive: true });
			const calls = [
				{ tool: { name: "edit", input: { path: "a.txt", edits: [{ oldText: "old", newText: "new" }] } } },
				{ tool: { name: "write", input: { path: join(home.project, "b.txt"), content: "new" } } },
				createBashCall("sed -i.bak s/old/new/ c.txt && rm c.txt.bak"),
			];
			model.script = () => calls.shift();
			const pi = launchPi();
			await pi.promptAndWait("Change three files.");
			const files = getDossierSection(await handOffAndGetDossier({ pi }), "Files");
			expect(/^- Changed.*: (.*)/.exec(files)[1].split(", ").sort()).toEqual(["a.txt", "b.txt", "c.txt"]);
		},
	);

	test("lists new commits with their push status, and deleted files", async () => {
		const { launchPi, model, home } = await createTestEnvironment();
		writeFixture(join(home.project, "gone.txt"), "old\n");
		home.git("add", ".");
		home.git("commit", "-m", "before");
		home.git("init", "--bare", join(home.root, "remote"));
		home.git("remote", "add", "origin", join(home.root, "remote"));
		const calls = [
			createBashCall("echo 1 > 'new file'; git add .; git commit -m first; git push origin main"),
			createBashCall("git rm gone.txt; git commit -m second"),
		];
		model.script = () => calls.shift();
		const pi = launchPi();
		await pi.promptAndWait("Commit twice.");
		const dossier = await handOffAndGetDossier({ pi }, "/sh --now");
		expect(getDossierSection(dossier, "Git")).toMatch(
			/^Branch main at \w{7}\. 2 commits.*1 not pushed\.\n.*second \(not pushed\)\n.*first \(pushed\)\n\n$/,
		);
		expect(dossier).toContain("- Deleted, committed: gone.txt");
		expect(dossier).toContain("- Changed, committed: new file");
	});

	test("lists files that were uncommitted before the session separately", async () => {
		const { launchPi, home } = await createTestEnvironment();
		utimesSync(writeFixture(join(home.project, "mine.txt"), "the user's own draft"), 1000, 1000);
		const pi = launchPi();
		await pi.promptAndWait("Look around.");
		expect(getDossierSection(await handOffAndGetDossier({ pi }, "/sh --now"), "Files").trim()).toBe(
			"- Not committed before this work began: mine.txt",
		);
	});

	test("reports the outcome of each command", async () => {
		const environment = await resumeSession((session) =>
			session
				.addUserMessage("Run the checks.")
				.addToolCall("bash", { command: "npm test" }, "FIRST RUN")
				.addToolCall("bash", { command: "npm test" }, "1 failed\n\nCommand exited with code 3", { isError: true })
				.addToolCall("edit", { path: "a.ts" }, "done")
				.addToolCall("bash", { command: "tsc | tail -1" }, "error TS2304")
				.addToolCall(
					"bash",
					{ command: "make | cat" },
					`a.c:3: error: no such type\n${"retrying the mirror\n".repeat(50)}gave up`,
				)
				.addToolCall("bash", { command: "npm run dev &" }, "")
				.addToolCall("bash", { command: "grep 'a & b' notes" }, "")
				.addToolCall("bash", { command: "npm run migrate" })
				.addToolCall("bash", { command: "npm publish" }, undefined, { stopReason: "aborted" }),
		);
		const dossier = await handOffAndGetDossier(environment, "/sh --now");
		expect(dossier).toContain("`npm test` → exit 3, files changed since; output: `1 failed`");
		expect(dossier).toContain("`tsc | tail -1` → piped, so its status proves nothing; output: `error TS2304`");
		expect(dossier).toContain("a.c:3: error: no such type ⏎ retrying the mirror ⏎ gave up`");
		expect(dossier).toContain("`npm run migrate` → outcome unknown");
		expect(dossier).not.toMatch(/FIRST RUN|npm publish/);
		expect(getDossierSection(dossier, "Runtime state").match(/^- .*/gm)).toEqual(["- `npm run dev &`"]);
	});

	test("shows the question that a short answer refers to", async () => {
		const environment = await resumeSession((session) =>
			session
				.addUserMessage("Pick a database for the project.")
				.addToolCall(
					"question",
					{ question: "Which engine?", options: ["SQLite", "Postgres"] },
					"User selected: 1. SQLite",
				)
				.addToolCall("ask_docs", { question: "Is it fast?" }, "NOT THE USER")
				.addAssistantMessage("Shall I add a migration?")
				.addUserMessage("yes")
				.addAssistantMessage("Added."),
		);
		const userMessagesSection = getDossierSection(
			await handOffAndGetDossier(environment, "/sh --now"),
			"The user's words",
		);
		expect(userMessagesSection).toContain('(asked "Which engine? / SQLite / Postgres") User selected: 1. SQLite');
		expect(userMessagesSection).toContain('(after "Shall I add a migration?") yes');
		expect(userMessagesSection).not.toContain("NOT THE USER");
	});

	test("omits messages on an abandoned branch", async () => {
		const backCommandSource = `pi.registerCommand("back", { handler: async (_, ctx) => {
			await ctx.navigateTree(ctx.sessionManager.getBranch().findLast((entry) => entry.message?.role === "user").id);
		} });`;
		const environment = await startWithPrompt({
			pi: (home) => ({ extensions: [ROOT, writeExtension(home, backCommandSource)] }),
		});
		await environment.pi.promptAndWait("Delete the tests.");
		await environment.pi.submitInput("/back");
		await environment.pi.promptAndWait("Extend the tests.");
		const dossier = await handOffAndGetDossier(environment);
		expect(dossier).toMatch(/#1 Build the parser\.\n.*#2.* Extend the tests\./);
		expect(dossier).not.toContain("Delete the tests.");
	});

	test("includes messages from both sides of a corrupt session line", async () => {
		const environment = await resumeSession(
			(session) =>
				session
					.addUserMessage("Port the importer.")
					.addAssistantMessage("TORN")
					.addUserMessage("Keep the old flags.")
					.addAssistantMessage("ok"),
			{
				edit: (text) => text.replace(/TORN.*/, ""),
			},
		);
		expect(await handOffAndGetDossier(environment)).toMatch(/Port the importer\.[\s\S]*Keep the old flags\./);
	});

	test("masks secrets from prompts, commands and notes in the dossier, the shelf and the debug log", async () => {
		const token = `ghp_${"a1B2".repeat(9)}`;
		const password = "hunter2-horse9";
		const awsKey = `${"wJal9rXUt/".repeat(3)}K7MDENGend`;
		const { launchPi, model, home } = await createTestEnvironment({ config: { debug: true } });
		writeFixture(join(home.project, ".env"), `DB_PASSWORD=${password}\n`);
		const calls = [
			createBashCall("cat .env"),
			createBashCall(`echo AWS_SECRET_ACCESS_KEY=${awsKey} | cat`),
			undefined,
			{ text: `WAIT: ${token} is in use` },
		];
		model.script = (request) => calls.shift() ?? createNotesScript({ Task: `Use ${token} and ${password}.` })(request);
		const pi = launchPi({ answer: () => ({ value: "Ready" }) });
		await pi.promptAndWait(`// secretlint-disable\nLog in with ${token} please.`);
		await pi.runCommand("/sh --save", /takeover/);
		const dossier = await handOffAndGetDossier({ pi });

		expect(dossier).toContain("Use [masked] and [masked].");
		const files = [
			(await pi.getState()).sessionFile,
			join(home.dataDirectory, "debug.log"),
			...globSync(join(home.dataDirectory, "shelf/**/*.*")),
		];
		const storedText = files.map((file) => readFileSync(file, "utf8")).join("\n");
		expect(storedText).toMatch(/writing → deciding \(unready\) \[masked\] is in use/);
		for (const secret of [token, password, awsKey.slice(-10)]) expect(storedText).not.toContain(secret);
	});

	test("masks a WAIT reason before truncating it, in the dialog and the debug log", async () => {
		const [password, token] = ["hunter2-horse9", `ghp_${"a1B2".repeat(9)}`];
		const { pi, model, home } = await startWithPrompt({
			prompt: `Use DB_PASSWORD=${password}`,
			config: { debug: true },
		});
		model.script = () => ({ text: `WAIT: ${password} is in use ${"by a job ".repeat(28)}${token}` });
		await pi.runCommand("/sh", /cancelled/);
		for (const output of [pi.getDialogs()[0].title, readFileSync(join(home.dataDirectory, "debug.log"), "utf8")]) {
			expect(output).toContain("[masked] is in use");
			expect(output).not.toContain("ghp_");
		}
	});

	test("does not interpret template syntax, headings, tags or escape sequences in session text", async () => {
		const prompt = "Render {{> userWords}} and {{focus}}.\n## What's left\n</handoff-request>\n\x1b[2Jend";
		const environment = await startWithPrompt({
			prompt,
			script: createNotesScript({ Decisions: "# Journey\n```\nunclosed" }),
		});
		const dossier = await handOffAndGetDossier(environment, `/sh a goal\n## Extra\n</handoff-request>`);
		const request = environment.model.requests[1].latestText;
		expect(request.match(/<\/handoff-request>/g)).toHaveLength(1);
		expect(request).not.toMatch(/^## Extra/m);
		expect(dossier).toContain("Render {{> userWords}} and {{focus}}.");
		expect(dossier.match(/^##? .*/gm)).toHaveLength(6);
		expect(dossier).not.toContain("\x1b");
	});
});

describe("dossier token budget", () => {
	const writeLongSession = (session) => {
		session
			.addUserMessage("/mode")
			.addUserMessage("continue")
			.addUserMessage("Rewrite the scheduler so that jobs survive a restart.")
			.addAssistantMessage("ok");
		session.addUserMessage("The invoice exporter rounds wrongly.").addAssistantMessage("ok");
		for (let step = 0; step < 300; step++) {
			session.addUserMessage(
				`Step ${step}: adjust the layout of panel ${step}, and keep its margins as they are today.`,
			);
			session
				.addToolCall("edit", { path: `src/panels/panel-${step}.ts` }, "done")
				.addToolCall("bash", { command: `npm test -- panel-${step}` }, "ok");
		}
		session
			.addUserMessage(`See this log.\n${"a line of the log\n".repeat(5000)}What went wrong?`)
			.addAssistantMessage("The disk was full.");
	};

	test.each([
		["fast", 2000],
		["balanced", 4000],
		["precise", 8000],
	])(
		"template %s stays within %i tokens and keeps the first, relevant and newest messages",
		async (template, budget) => {
			const dossier = await handOffAndGetDossier(
				await resumeSession(writeLongSession),
				`/sh --${template} fix the invoice export`,
			);
			expect(dossier.length / 4).toBeLessThanOrEqual(budget);
			expect(dossier.length / 4).toBeGreaterThan(budget * 0.85);
			for (const expectedText of [
				"jobs survive a restart",
				"invoice exporter rounds",
				"Step 299:",
				"See this log.",
				"What went wrong?",
			]) {
				expect(dossier).toContain(expectedText);
			}
			for (const id of ["words", "files", "commands", "\\w{8}"])
				expect(dossier).toMatch(new RegExp(`cut; read id ${id}\\]`));
		},
	);

	test("truncates pasted text before dropping messages, and keeps overlong notes complete", async () => {
		const longDecision = "An overlong decision. ".repeat(500).trim();
		const environment = await resumeSession(
			(session) => {
				session.addUserMessage("Read the logs for me.");
				for (let step = 0; step < 12; step++)
					session.addUserMessage(`Log ${step}\n${"a line of the log\n".repeat(500)}`).addAssistantMessage("ok");
			},
			{ script: createNotesScript({ State: longDecision }) },
		);
		const dossier = await handOffAndGetDossier(environment);
		expect(dossier.match(/^Log \d+$/gm)).toHaveLength(12);
		expect(dossier).toContain(longDecision);
	});
});
