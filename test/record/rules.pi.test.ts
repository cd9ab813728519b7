// Tests pinned rules across hops, compactions and /sh-rules changes in Pi.
import { expect, test } from "vitest";
import { createBashCall } from "../support/model.ts";
import { createNotesScript, getDossierSection, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { getSectionQuotes, handOffAndGetDossier } from "../support/user-messages.ts";

/** Resumes a session with the user messages `messages`. The writer replies with `answers`, keyed by section title. */
const resumeWithMessages = (messages, answers) =>
	resumeSession(
		(session) => {
			for (const text of messages) session.addUserMessage(text).addAssistantMessage("ok");
		},
		{ script: createNotesScript(answers) },
	);

test("a quoted list item is shown with its lead-in, and a permission with its paragraph", async () => {
	const messages = [
		"Never do any of the following.\n- push to main",
		"- Forbidden\n  - force push\n- Fine\n  - read",
		"Hello.\n\nYou can deploy to prod. But only after I have signed off.\n\nBye.",
	];
	const items = "> push to main\n> force push";
	const dossier = await handOffAndGetDossier(
		await resumeWithMessages(messages, { Rules: items, Allowed: `${items}\n> You can deploy to prod.` }),
	);
	expect(getSectionQuotes(dossier, "Rules")).toEqual([
		`${messages[0]} (message #1)`,
		"- Forbidden\n  - force push (message #2)",
	]);
	expect(getSectionQuotes(dossier, "Allowed")).toEqual([
		`${messages[0]} (message #1)`,
		`${messages[1]} (message #2)`,
		"You can deploy to prod. But only after I have signed off. (message #3)",
	]);
});

test.each([
	[
		"from the instruction, not from a later question about it",
		["Run the tests before each commit.", "Did you run the tests before each commit?"],
		["Run the tests before each commit."],
		["Run the tests before each commit."],
	],
	[
		"without the lines around it",
		["fix the login bug\nnever touch the schema\nyou can restart the db this once"],
		["never touch the schema"],
		["never touch the schema"],
	],
	[
		"as typed, despite the writer's inexact quotes",
		[
			"Never edit `dist/` by hand. Allways run **all** the tests. Keep the logs, all of them, for a week. Use pnpm — not npm.",
		],
		["Never edit dist/ by hand.", "Always run all the tests.", "Keep the logs … for a week", "Use pnpm - not npm."],
		[
			"Never edit `dist/` by hand.",
			"Allways run **all** the tests.",
			"Keep the logs, all of them, for a week.",
			"Use pnpm — not npm.",
		],
	],
	[
		"even if it starts like a permission",
		["You may under no circumstances push to main. Go ahead, and always ask me before you push."],
		["You may under no circumstances push to main.", "Go ahead, and always ask me before you push."],
		["You may under no circumstances push to main.", "Go ahead, and always ask me before you push."],
	],
])("a rule is pinned %s", async (_, messages, quotes, expectedRules) => {
	const dossier = await handOffAndGetDossier(
		await resumeWithMessages(messages, { Rules: quotes.map((quote) => `> ${quote}`).join("\n") }),
	);
	expect(getSectionQuotes(dossier, "Rules")).toEqual(expectedRules.map((text) => `${text} (message #1)`));
});

test("a rule that reverses an earlier rule is listed after it", async () => {
	const environment = await resumeWithMessages(["Don't use tabs."], { Rules: "> Don't use tabs." });
	await environment.pi.handOff();
	await environment.pi.promptAndWait("I changed my mind. Use tabs.");
	environment.model.script = createNotesScript({ Rules: "> Use tabs." });
	expect(getSectionQuotes(await handOffAndGetDossier(environment), "Rules")).toEqual([
		"Don't use tabs. (message #1)",
		"Use tabs. (message #2)",
	]);
});

test("amendments stay below their rule on every hop and in /sh-rules", async () => {
	const environment = await resumeWithMessages(
		["Never push to main.", "You may push docs to main. Only typo fixes.", "Never push to dev either."],
		{
			Rules:
				"> Never push to main.\nlater the user said: > Never push to dev either.\nlater the user said: > You may push docs to main.",
		},
	);
	for (const command of ["/sh", "/sh --now", "/sh", "/sh --now"]) {
		expect(getSectionQuotes(await handOffAndGetDossier(environment, command), "Rules")).toEqual([
			"Never push to main. (message #1)",
			"later the user said: You may push docs to main. Only typo fixes. (message #2)",
			"later the user said: Never push to dev either. (message #3)",
		]);
	}
	expect(await environment.pi.runCommand("/sh-rules")).toMatch(
		/1\. Never push to main\.\n.*Only typo fixes\.\n.*dev either\./,
	);
});

test("pinned rules persist across Pi's compaction, also mid-run, without changing the cached prefix", async () => {
	const environment = await startWithPrompt({
		prompt: "Never push to main.",
		script: createNotesScript({ Rules: "> Never push to main." }),
		settings: { compaction: { keepRecentTokens: 100 } },
		config: { compaction: "pi" },
	});
	const { pi, model, launchPi } = environment;
	await pi.handOff();
	await pi.runCommand("/sh-rules add Always use tabs.");
	await pi.promptAndWait("Some background. ".repeat(500));
	const replies = [
		createBashCall("echo one"),
		{ status: 400, error: "prompt is too long: 300000 tokens > 200000 maximum" },
	];
	model.script = () => replies.shift();
	await pi.promptAndWait("More background. ".repeat(500));
	await pi.promptAndWait("Go on.");
	await pi.kill();
	await launchPi({ args: ["-c"] }).promptAndWait("And on.");
	const compactedRequests = model.requests.filter(({ messages }) => messages[0].text.includes("<summary>"));
	expect(compactedRequests).toHaveLength(3);
	for (const { text, messages } of compactedRequests) {
		expect(text).not.toContain("# Handoff");
		expect(getSectionQuotes(text, "Rules")).toEqual([
			"Never push to main. (message #1)",
			"Always use tabs. (pinned by the user)",
		]);
		expect(messages[0].text).toBe(compactedRequests[0].messages[0].text.slice(0, messages[0].text.length));
	}
});

test("/sh-rules adds a rule before any handoff, edits it, and notifies the agent of each change", async () => {
	const environment = await startWithPrompt({ prompt: "Fix it. Use tabs." });
	const { pi, model } = environment;
	expect(await pi.runCommand("/sh-rules add Never push to main.")).toBe("Pinned: Never push to main.");
	expect(await pi.runCommand("/sh-rules add Never push to main.")).toBe("That is already rule 1.");
	await pi.promptAndWait("Go on.");
	expect(model.requests.at(-1).latestText).toContain("Never push to main.");
	model.script = createNotesScript({ Rules: "> Never push to main.\n> Use tabs." });
	expect(await pi.handOff()).toContain("2 rules pinned");
	expect(getDossierSection(await pi.getDossier(), "Rules")).not.toContain("unverified");

	expect(await pi.runCommand("/sh-rules edit 1 Use spaces.")).toBe("Reworded: Use spaces.");
	pi.answer = ({ prefill }) => ({ value: prefill.replace("main", "any branch") });
	expect(await pi.runCommand("/sh-rules edit 2")).toBe("Reworded: Never push to any branch.");
	await pi.promptAndWait("Go on.");
	expect(model.requests.at(-1).latestText).toMatch(/Use spaces\.[\s\S]*Never push to any branch\./);
	expect(getSectionQuotes(await handOffAndGetDossier(environment), "Rules")).toEqual([
		"Use spaces. (pinned by the user)",
		"Never push to any branch. (pinned by the user)",
	]);
	for (const [line, message] of [
		["add", "the rule's text"],
		["edit 3 x", "N from 1 to 2"],
		["remove 1", "add TEXT, edit N"],
	])
		expect(await pi.runCommand(`/sh-rules ${line}`)).toContain(message);
});
