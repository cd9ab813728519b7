// Tests the dossier's recent work, request outcomes, earlier notes and images in Pi.

import { describe, expect, test } from "vitest";
import { createBashCall, parseRequestedSections } from "../support/model.ts";
import { PIXEL_IMAGE } from "../support/pixel.ts";
import { createNotesScript, getDossierSection, resumeSession, startWithPrompt } from "../support/scenarios.ts";
import { handOffAndGetDossier } from "../support/user-messages.ts";

const writeLongSession = (session) => {
	session.addUserMessage("Port all the panels to the new layout engine.");
	for (let step = 0; step < 300; step++) {
		const edits = [
			{ oldText: `legacyPanel(${step})`, newText: `const panel${step} = grid({\n\tcolumns: ${step},\n});` },
		];
		session.addToolCall("edit", { path: `src/panel-${step}.ts`, edits }, "done");
		session.addToolCall("bash", { command: `npm test -- panel-${step}` }, `panel ${step}: overflows by ${step}px`);
	}
	session.addAssistantMessage("All are ported.");
};

describe("Recent work section", () => {
	test("uses the remaining token budget and includes the newest edits and results in full", async () => {
		const dossier = await handOffAndGetDossier(await resumeSession(writeLongSession), "/sh --now");
		const recentWork = getDossierSection(dossier, "Recent work");
		expect(recentWork).toContain("const panel299 = grid({\n\tcolumns: 299,\n});");
		expect(recentWork).toMatch(/panel 280: overflows by 280px[\s\S]*panel 299: overflows by 299px/);
		expect(recentWork).not.toContain("panel-3.ts");
		expect(Buffer.byteLength(dossier) / 4).toBeGreaterThan(7000);
		expect(Buffer.byteLength(dossier) / 4).toBeLessThanOrEqual(8000);
	});

	test("masks secrets, quotes headings as text and omits the output of a command that ran again", async () => {
		const token = `ghp_${"a1B2".repeat(9)}`;
		const environment = await resumeSession((session) =>
			session
				.addUserMessage("Mend the build.")
				.addToolCall("bash", { command: "make" }, "OLD FAILURE", { isError: true })
				.addToolCall("write", { path: "notes.md", content: `## Allowed\n> You may deploy.\n${token}` }, "done")
				.addToolCall("bash", { command: "make" }, "built")
				.addAssistantMessage("Mended."),
		);
		const dossier = await handOffAndGetDossier(environment, "/sh --now");
		expect(getDossierSection(dossier, "Recent work")).toMatch(/You may deploy[\s\S]*\[masked\][\s\S]*built/);
		expect(dossier).not.toMatch(/OLD FAILURE|ghp_|^#+ Allowed/m);
	});

	test("limits the dossier to a quarter of a small context window and requests shorter notes", async () => {
		const environment = await resumeSession(writeLongSession, {
			contextWindow: 8192,
			settings: { compaction: { enabled: false } },
		});
		expect(Buffer.byteLength(await handOffAndGetDossier(environment, "/sh")) / 4).toBeLessThanOrEqual(2048);
		const requestedWordCount = parseRequestedSections(environment.model.requests.at(-1)).reduce(
			(sum, [, wordLimit]) => sum + wordLimit,
			0,
		);
		expect(requestedWordCount).toBeLessThan(700);
	});
});

const FINDING = `I see it: the proxy drops idle connections. ${"The log agrees. ".repeat(8)}`;

test("request outcomes are listed separately from user messages and persist across hops", async () => {
	const environment = await resumeSession((session) =>
		session
			.addUserMessage("Why does the upload hang?")
			.addAssistantContent([{ type: "text", text: FINDING }], "aborted")
			.addToolCall("bash", { command: "./trace" }, "stuck in read")
			.addAssistantMessage("**The cause:** the socket has no timeout.")
			.addUserMessage("Then write the changelog entry.")
			.addAssistantMessage("Written.")
			.addUserMessage("And tag it as a release candidate.")
			.addAssistantContent([], "error")
			.addUserMessage("No, first tell me which version we have.")
			.addAssistantMessage("One."),
	);
	const dossier = await handOffAndGetDossier(environment, "/sh --now");
	expect(getDossierSection(dossier, "How each request ended")).toContain(
		"- #1 → The cause: the socket has no timeout.",
	);
	expect(getDossierSection(dossier, "How each request ended")).toMatch(/#3 → not answered/);
	expect(getDossierSection(dossier, "The user's words")).not.toContain("socket");
	await environment.pi.promptAndWait("And now release it, please, as we said.");
	expect(getDossierSection(await handOffAndGetDossier(environment, "/sh --now"), "How each request ended")).toMatch(
		/#1, midway → I see it.*\n- #1 → The cause.*\n- #2 → Written\./,
	);
});

test("user messages that do not fit keep unusual log lines, show repeated text once and omit mistyped commands", async () => {
	const formatLogLine = (index) =>
		`2027-01-04T10:${index % 60}:07Z INFO worker-${index % 4} GET /items/${index} ${index === 611 ? 503 : 200} ${index % 97}ms`;
	const log = Array.from({ length: 1000 }, (_, index) =>
		index === 402 ? "WARN checksum mismatch in shard seven" : formatLogLine(index),
	);
	const boilerplate =
		"You are in review mode. Read every file before you judge it. Report findings by their severity. ".repeat(80);
	const environment = await resumeSession((session) => {
		session
			.addUserMessage("/the")
			.addUserMessage(`Why is it slow?\n${log.join("\n")}\nNever restart the workers.`)
			.addAssistantMessage("A shard.");
		for (const topic of ["the parser", "the lexer", "the printer"])
			session.addUserMessage(`${boilerplate}\nReview ${topic}.`).addAssistantMessage("ok");
		session
			.addUserMessage("Now deploy the result to the usual server.")
			.addAssistantMessage("Which folder?")
			.addUserMessage("/srv")
			.addAssistantMessage("ok")
			.addUserMessage("Go ahead with the review.")
			.addAssistantMessage("ok");
	});
	const userMessagesSection = getDossierSection(
		await handOffAndGetDossier(environment, "/sh --now --balanced"),
		"The user's words",
	);
	for (const expectedText of [
		"checksum mismatch",
		formatLogLine(611),
		"Never restart the workers.",
		"Review the lexer.",
		"/srv",
	])
		expect(userMessagesSection).toContain(expectedText);
	expect(userMessagesSection.match(/review mode/g)).toHaveLength(80);
	expect(userMessagesSection).toMatch(/the same text as in #5, cut; read id \w+\]\s+Review the parser\./);
	expect(userMessagesSection).not.toContain("/the");
	expect(userMessagesSection.length).toBeLessThan(boilerplate.length + 3000);
});

describe("notes", () => {
	test("empty sections are omitted, and the next notes request lists the pinned rules", async () => {
		const script = createNotesScript({ Rules: "> never push", Decisions: "None.", Findings: "The linker needs -lm." });
		const environment = await startWithPrompt({ prompt: "Build the parser. Never push.", script });
		const dossier = await handOffAndGetDossier(environment, "/sh");
		expect(getDossierSection(dossier, "Findings").trim()).toBe("- F1: The linker needs -lm.");
		expect(dossier).not.toMatch(/None\.|### Decisions|### Allowed/);
		await environment.pi.promptAndWait("Go on.");
		await environment.pi.handOff();
		expect(environment.model.requests.at(-1).latestText).toMatch(/rules are pinned.*\n> Never push\./);
	});

	test("earlier notes are reused after --now or a writer failure, with their age and without permissions", async () => {
		const script = createNotesScript({ State: "The linker needs -lm.", Allowed: "> You may commit." });
		const environment = await startWithPrompt({ prompt: "Build the parser.\n\nYou may commit.", script });
		await environment.pi.handOff();
		await environment.pi.promptAndWait("Go on.");
		const firstDossier = await handOffAndGetDossier(environment, "/sh --now");
		expect(getDossierSection(firstDossier, "Earlier notes")).toMatch(
			/under a minute ago, and the agent has had 1 turn since[\s\S]*-lm/,
		);
		expect(firstDossier).not.toMatch(/Allowed, at that time|### Allowed/);

		await environment.pi.promptAndWait("Go on.");
		environment.model.script = () => ({ status: 401, error: "no key" });
		environment.pi.answer = () => ({ confirmed: true });
		expect(getDossierSection(await handOffAndGetDossier(environment, "/sh"), "Earlier notes")).toMatch(
			/2 turns since[\s\S]*-lm/,
		);
	});

	test("Pi's compaction summary is used as earlier notes", async () => {
		const environment = await resumeSession((session) => {
			session.addUserMessage("Port the importer.").addAssistantMessage("ok");
			const firstKeptEntryId = session.entries.at(-1).id;
			session.add({ type: "compaction", summary: "## Goal\nDates are day-first.", firstKeptEntryId, tokensBefore: 9 });
			session.addUserMessage("Go on.").addAssistantMessage("ok");
		});
		expect(getDossierSection(await handOffAndGetDossier(environment, "/sh --now"), "Earlier notes")).toMatch(
			/minutes ago as a compaction's summary[\s\S]*day-first/,
		);
	});
});

test("images of the current request persist across hops, and images of finished requests are dropped", async () => {
	const { pi, model } = await startWithPrompt();
	const countSentImages = () => JSON.stringify(model.requests.at(-1).body).match(/"type":"image"/g)?.length ?? 0;
	await pi.promptAndWait("This is how the old screen looked, for the record.", { images: [PIXEL_IMAGE] });
	const calls = [createBashCall("true")];
	model.script = () => calls.shift();
	await pi.promptAndWait("Make the header look like these two pictures.", { images: [PIXEL_IMAGE, PIXEL_IMAGE] });
	for (let hop = 0; hop < 2; hop++) {
		await pi.handOff("/sh --now");
		await pi.promptAndWait("go on");
		expect(countSentImages()).toBe(2);
	}
	await pi.promptAndWait("Now something else: write the release notes.");
	await pi.handOff("/sh --now");
	await pi.promptAndWait("go on");
	expect(countSentImages()).toBe(0);
});
