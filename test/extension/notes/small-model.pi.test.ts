// Replays with the scripted model the protocol violations that SmolLM2-360M-Instruct produced on a real server.

import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createRemoteGate } from "../../support/gate.ts";
import { createNotesReply, extractNotesRequest, getNotesRequests } from "../../support/model.ts";
import { createToolLoopScript, startWithPrompt } from "../../support/scenarios.ts";
import { getNotesRoutes } from "./support.ts";

const api = "openai-completions";
const ENDLESS_REPLY = { text: '[call bash] grep -A 20 "showThemeSelector" src/tui.ts\n', endless: true };

test.each([
	["continues the conversation", () => ({ text: "So the theme is not updated." }), ["live", "live"]],
	["copies the request", (request) => ({ text: extractNotesRequest(request) }), ["live", "live"]],
	["repeats itself endlessly", () => ENDLESS_REPLY, ["live", "side"]],
])("/sh falls back to a record-only dossier when the model %s", async (_, reply, expected) => {
	const { pi, model } = await startWithPrompt({ api, pi: { answer: () => ({ confirmed: true }) } });
	model.script = reply;
	await pi.handOff();
	expect(getNotesRoutes(model)).toEqual(expected);
	expect(pi.getNotices()[0]).toMatch(/failed: no usable notes/);
	expect(await pi.getDossier()).toContain("Build the parser.");
	expect(await pi.getDossier()).not.toMatch(/At most|theme/i);
	expect(pi.getErrors()).toEqual([]);
});

test("/sh accepts notes that repeat the instructions before each answer, and strips the instructions", async () => {
	const { pi, model } = await startWithPrompt({ api });
	model.script = (request) => {
		const sections = [...extractNotesRequest(request).matchAll(/^## .+\n.+/gm)].map(
			([section]) => `${section}\nIts own words.`,
		);
		return { text: sections.join("\n") };
	};
	await pi.handOff();
	expect(await pi.getDossier()).toContain("Its own words.");
	expect(await pi.getDossier()).not.toContain("At most");
});

test("/sh aborts an endless notes reply during a tool loop, and the new session continues the work", async () => {
	const gate = await createRemoteGate();
	const script = createToolLoopScript([gate.command, "echo second"], (request) =>
		request.tools.length ? ENDLESS_REPLY : createNotesReply(request),
	);
	const { launchPi, model } = await createTestEnvironment({ api, script });
	const pi = launchPi();
	await pi.submitInput("Do both steps.");
	await gate.reached;
	await pi.submitInput("/sh");
	gate.open();
	await pi.waitForNotice(/^Handed off/);
	await model.waitForRequest(({ text }) => text.includes("echo second"));
	expect(getNotesRoutes(model)).toEqual(["live", "side"]);
	expect(model.requests.map(({ text }) => text).join()).not.toContain("showThemeSelector");
});

test.each([
	["supplies the rest", "## Findings\nThe lexer is slow.", true],
	["is unusable", "So the theme is not updated.", false],
])("/sh keeps the sections of a partial reply when the one retry %s", async (_, retryText, hasFinding) => {
	const { pi, model } = await startWithPrompt({ api });
	const replies = ["READY\n## Task\nWrite a parser.\n## Next step\nAdd tokens.", retryText];
	model.script = () => ({ text: replies.shift() });
	expect(await pi.runCommand("/sh", /^Handed off|failed/)).toMatch(/^Handed off/);
	const dossier = await pi.getDossier();
	for (const text of ["Write a parser.", "Add tokens."]) expect(dossier).toContain(text);
	expect(dossier.includes("F1: The lexer is slow.")).toBe(hasFinding);
	expect(pi.getNotices().join("\n")).toMatch(/The model wrote no Rules, Allowed,/);
	expect(getNotesRequests(model).map((request) => extractNotesRequest(request).includes("## Task"))).toEqual([
		true,
		false,
	]);
});

test("/sh keeps the complete sections of a reply that was cut off", async () => {
	const { pi, model } = await startWithPrompt({ api });
	const text = "READY\n## Task\nWrite a parser.\n## Rules\n> Build the pa";
	model.script = () => ({ text, stop: "max_tokens" });
	expect(await pi.runCommand("/sh", /^Handed off|failed/)).toMatch(/^Handed off/);
	expect(await pi.getDossier()).toContain("Write a parser.");
	expect(await pi.getDossier()).not.toMatch(/> Build the pa/);
	expect(getNotesRequests(model)).toHaveLength(2);
});

test("on a small context window, the dossier is less than half of the context that it replaces", async () => {
	const { pi, model } = await startWithPrompt({
		api,
		contextWindow: 20_000,
		settings: { compaction: { enabled: false } },
	});
	for (const seed of [7919, 6007, 5003, 4001])
		await pi.promptAndWait(Array.from({ length: 1200 }, (_, index) => (index * seed).toString(36)).join(" "));
	const tokensBefore = model.requests.at(-1).input;
	expect(await pi.handOff()).not.toContain("saves");
	expect((await pi.getDossier()).length / 4).toBeLessThan(tokensBefore * 0.4);
});

test("the user is told when a handoff saves no context", async () => {
	const { pi } = await startWithPrompt({ api });
	expect(await pi.handOff()).toContain("saves little or no context");
});
