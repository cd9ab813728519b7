// Tests that notes requests follow what Pi's source and the providers' manuals say about each provider.
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createGate } from "../../support/gate.ts";
import { PRICED_MODEL_FIELDS, writeFixture } from "../../support/home.ts";
import { createBashCall, getNotesRequests } from "../../support/model.ts";
import { resumeSession, startWithPrompt } from "../../support/scenarios.ts";
import { withExtension } from "../../support/user-messages.ts";
import {
	AHEAD_OPTIONS,
	getNotesRoutes,
	LONG_PROMPT,
	startWithBackgroundNotes,
	waitForBackgroundNotes,
} from "./support.ts";

test("a background request puts a change of the tools after the notes request, once, and reads the cache", async () => {
	const hook = `pi.on("tool_result", () => pi.setActiveTools(["bash", "handoff"]));`;
	const calls = [createBashCall("true"), createBashCall("seq 10000 13000")];
	const { launchPi, home, model } = await createTestEnvironment({
		contextWindow: 100_000,
		config: { auto: { enabled: true, percent: 30 } },
		modelFields: {
			...PRICED_MODEL_FIELDS,
			compat: { supportsMidConvoSystemMessages: true, supportsMidConvoToolChanges: true },
		},
		script: ({ isNotesRequest }) => (isNotesRequest ? undefined : calls.shift()),
	});
	await launchPi(withExtension(hook)(home)).submitInput(LONG_PROMPT);
	const request = await model.waitForRequest(({ isNotesRequest }) => isNotesRequest);
	expect(request.messages.map(({ role }) => role)).toEqual(["user", "assistant", "user", "user", "system"]);
	expect(request.cacheRead).toBeGreaterThan(23_000);
});

test.each([
	["in the conversation", (options) => startWithPrompt(options)],
	["in the background", startWithBackgroundNotes],
])("a side call follows when the provider refuses the live request %s", async (_, start) => {
	const script = ({ isNotesRequest, tools }) =>
		isNotesRequest && tools.length ? { status: 400, error: "unexpected role" } : undefined;
	const { pi, model } = await start({ script });
	expect(await pi.runCommand("/sh", /^Handed off|failed/)).toMatch(/^Handed off/);
	expect(getNotesRoutes(model)).toEqual(["live", "side"]);
	expect(await pi.getDossier()).toContain("Scripted task.");
});

/** Resumes a session whose one request has 60 tool calls. Its last reply is a minute old, and has `usageTokens`. */
function resumeAfterLoop(options, { modelId = "main", usageTokens = 70_000, extend = () => {} } = {}) {
	return resumeSession((session) => {
		session.addUserMessage("Fix every test.");
		for (let step = 0; step < 60; step++) {
			session.addToolCall("bash", { command: `make ${step}` }, `line of log ${step}\n`.repeat(120));
			const thinking = { type: "thinking", thinking: "Let me see.", thinkingSignature: "signed" };
			session.entries
				.at(-2)
				.message.content.unshift(thinking, { type: "text", text: `Step ${step} is next. `.repeat(90) });
		}
		session.clockMs = Date.now() - 60_000;
		const { usage } = session.addAssistantMessage("All pass.").entries.at(-1).message;
		Object.assign(usage, { cacheRead: usageTokens, totalTokens: usageTokens });
		for (const { message } of session.entries) if (message?.model) message.model = modelId;
		extend(session);
	}, options);
}

const ADAPTIVE_MODEL_FIELDS = { ...PRICED_MODEL_FIELDS, compat: { forceAdaptiveThinking: true } };

test.each([
	["claude-haiku-4-5", "side"],
	["us.anthropic.claude-sonnet-4-5-20250929-v1:0", "side"],
	["claude-opus-4-5", "live"],
	["anthropic/claude-sonnet-4.6", "live"],
	["claude-haiku-5-5", "live"],
])("after a tool loop with thinking, the route on %s is %s", async (modelId, route) => {
	const writeModels = (home) => {
		const scripted = { ...home.providers.scripted, models: [{ ...home.providers.scripted.models[0], id: modelId }] };
		writeFixture(join(home.agentDir, "models.json"), { providers: { scripted } });
	};
	const { pi, model } = await resumeAfterLoop({ modelFields: PRICED_MODEL_FIELDS, pi: writeModels }, { modelId });
	await pi.handOff();
	expect(getNotesRoutes(model)).toEqual([route]);
});

test.each([
	[90_000, "live"],
	[120_000, "side"],
])("with a price tier above 100,000 tokens, the route for %i tokens is %s", async (usageTokens, route) => {
	const tier = { inputTokensAbove: 100_000, input: 15, output: 75, cacheRead: 1.5, cacheWrite: 18.75 };
	const modelFields = { ...ADAPTIVE_MODEL_FIELDS, cost: { ...PRICED_MODEL_FIELDS.cost, tiers: [tier] } };
	const { pi, model } = await resumeAfterLoop({ modelFields }, { usageTokens });
	await pi.handOff();
	expect(getNotesRoutes(model)).toEqual([route]);
});

test("a cache refresh that names the provider's own model id keeps the cache warm", async () => {
	const usage = { input: 0, output: 1, cacheRead: 70_000, cacheWrite: 0, totalTokens: 70_001, cost: { total: 0 } };
	const extend = (session) =>
		session.add({ type: "usage", kind: "cache_warm", provider: "scripted", model: "main-20270101", usage });
	const { pi, model } = await resumeAfterLoop({ modelFields: ADAPTIVE_MODEL_FIELDS }, { extend });
	await pi.handOff();
	expect(getNotesRoutes(model)).toEqual(["live"]);
});

test("background notes on a hosted model with the price 0 continue while the agent waits for its reply", async () => {
	const [notesGate, replyGate] = [createGate(), createGate()];
	// Routes the hosted address to the scripted model, and reports when the agent has waited for longer than the timeout.
	const createHook = (url) => `const { fetch } = globalThis;
		globalThis.fetch = (input, init) => fetch(String(input).replace("https://api.example.com", "${url}"), init);
		pi.registerProvider("scripted", { baseUrl: "https://api.example.com" });
		pi.on("before_provider_request", ({ payload }, { ui }) => {
			if (JSON.stringify(payload).includes("Meanwhile.")) setTimeout(() => ui.notify("waited"), 1200);
		});`;
	const { pi } = await startWithPrompt({
		...AHEAD_OPTIONS,
		modelFields: {},
		pi: (home) => withExtension(createHook(home.providers.scripted.baseUrl))(home),
		script: ({ isNotesRequest, latestText }) =>
			isNotesRequest ? notesGate.waitUntilOpen() : latestText === "Meanwhile." ? replyGate.waitUntilOpen() : undefined,
	});
	await notesGate.reached;
	await pi.submitInput("Meanwhile.");
	await pi.waitForNotice(/^waited/);
	notesGate.open();
	await waitForBackgroundNotes(pi);
	expect(pi.events.filter(({ entry }) => entry?.customType === "handoff-notes")).toHaveLength(1);
});

test("a side call follows Pi's settings for the transport, timeouts and provider retries", async () => {
	const hook = `const { streamSimple } = await import("@earendil-works/pi-ai/compat");
		pi.on("session_start", (_, { ui, model }) => pi.registerProvider("observed", {
			api: "observed-api", baseUrl: model.baseUrl, apiKey: "key",
			models: [{ ...model, id: "notes", api: "observed-api" }],
			streamSimple(_, context, options) {
				const { transport, timeoutMs, maxRetries, maxRetryDelayMs, websocketConnectTimeoutMs } = options;
				ui.notify(JSON.stringify({ transport, timeoutMs, maxRetries, maxRetryDelayMs, websocketConnectTimeoutMs }));
				return streamSimple(model, context, options);
			},
		}));`;
	const provider = { timeoutMs: 41_000, maxRetries: 5, maxRetryDelayMs: 7000 };
	const { pi } = await startWithPrompt({
		config: { writerModel: "observed/notes" },
		settings: { transport: "sse", websocketConnectTimeoutMs: 900, retry: { provider } },
		pi: withExtension(hook),
	});
	await pi.handOff();
	expect(JSON.parse(pi.getNotices()[0])).toEqual({ transport: "sse", websocketConnectTimeoutMs: 900, ...provider });
});

test("background notes over an unknown API use a side call, which has the last reply", async () => {
	const hook = `const { streamSimple } = await import("@earendil-works/pi-ai/compat");
		pi.on("session_start", async (_, { model, modelRegistry }) => {
			if (model.provider === "custom") return;
			pi.registerProvider("custom", {
				api: "custom-api", baseUrl: model.baseUrl, apiKey: "key", models: [{ ...model, api: "custom-api" }],
				streamSimple: (customModel, context, options) => streamSimple({ ...customModel, api: model.api }, context, options),
			});
			await pi.setModel(modelRegistry.find("custom", "main"));
		});`;
	const script = ({ isNotesRequest }) => (isNotesRequest ? undefined : { text: "The lexer is next." });
	const { model } = await startWithBackgroundNotes({ script, pi: withExtension(hook) });
	expect(getNotesRoutes(model)).toEqual(["side"]);
	expect(getNotesRequests(model)[0].text).toContain("The lexer is next.");
});
