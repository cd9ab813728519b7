// Tests the choice between the live route and a side call, and the requests that each sends, in the real Pi.
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { PRICED_MODEL_FIELDS, writeFixture } from "../../support/home.ts";
import { APIS } from "../../support/model.ts";
import { resumeSession, startWithPrompt } from "../../support/scenarios.ts";
import { withExtension } from "../../support/user-messages.ts";

const MINUTE_MS = 60_000;
const NO_CACHE_LIFETIME = { cost: PRICED_MODEL_FIELDS.cost };
const getNotesRoute = ({ model }) =>
	model.requests.findLast(({ isNotesRequest }) => isNotesRequest).tools.length ? "live" : "side";

/** Appends about 60,000 tokens, of which the condensed transcript keeps a third. */
function addWorkSteps(session) {
	for (let step = 0; step < 40; step++) {
		session
			.addUserMessage(`Do step ${step}.`)
			.addToolCall("bash", { command: `make ${step}` }, `line of log ${step}\n`.repeat(250))
			.addAssistantMessage(`Step ${step} went well. `.repeat(100));
	}
}

/** Resumes a session that ends with `requests`, each given as `[minutesAgo, cachedFraction]`. */
function resumeAfterRequests(requests, options, populateSession = addWorkSteps) {
	return resumeSession(
		(session, home) => {
			populateSession(session, home);
			for (const [minutesAgo, cachedFraction] of requests) {
				session.clockMs = Date.now() - minutesAgo * MINUTE_MS;
				const { usage } = session.addUserMessage("And now?").addAssistantMessage("Nothing new.").entries.at(-1).message;
				Object.assign(usage, {
					input: 60_000 * (1 - cachedFraction),
					cacheRead: 60_000 * cachedFraction,
					totalTokens: 60_000,
				});
			}
		},
		{ sessionOptions: { startedAt: Date.now() - 600 * MINUTE_MS }, ...options },
	);
}

describe("notes route", () => {
	const NO_CACHE = { cost: { ...PRICED_MODEL_FIELDS.cost, cacheRead: 0, cacheWrite: 0 } };
	test.each([
		["within the declared cache lifetime", "live", PRICED_MODEL_FIELDS, [[3, 0]]],
		["after the declared cache lifetime", "side", PRICED_MODEL_FIELDS, [[10, 0]]],
		["within a one-hour cache lifetime", "live", { ...PRICED_MODEL_FIELDS, promptCache: { short: 3600 } }, [[40, 0]]],
		["after 2 minutes with no declared lifetime", "live", NO_CACHE_LIFETIME, [[2, 0]]],
		["after 10 minutes with no declared lifetime", "side", NO_CACHE_LIFETIME, [[10, 0]]],
		[
			"after 20 minutes when the cache has survived a longer pause",
			"live",
			NO_CACHE_LIFETIME,
			[
				[50, 0],
				[20, 1],
			],
		],
		[
			"after 20 minutes when the cache has survived only a shorter pause",
			"side",
			NO_CACHE_LIFETIME,
			[
				[28, 0],
				[20, 1],
			],
		],
		["on a model without a cache", "side", NO_CACHE, [[1, 0]]],
		[
			"after repeated cache misses",
			"side",
			PRICED_MODEL_FIELDS,
			[
				[4, 0],
				[3, 0],
				[2, 0],
				[1, 0],
			],
		],
		[
			"on a free server that reports no cache",
			"live",
			{},
			[
				[4, 0],
				[3, 0],
				[2, 0],
				[1, 0],
			],
		],
		["on a free server after a pause", "side", {}, [[10, 0]]],
	])("%s is %s", async (_, route, modelFields, requests) => {
		const scenario = await resumeAfterRequests(requests, { modelFields });
		await scenario.pi.handOff();
		expect(getNotesRoute(scenario)).toBe(route);
	});

	test.each([
		["a change of model", "side", [{ type: "set_model", provider: "scripted", modelId: "other" }]],
		["a change of thinking level", "side", [{ type: "set_thinking_level", level: "high" }]],
		[
			"a change of model and back",
			"live",
			["other", "main"].map((modelId) => ({ type: "set_model", provider: "scripted", modelId })),
		],
	])("after %s is %s", async (_, route, commands) => {
		const scenario = await resumeAfterRequests([], { modelFields: PRICED_MODEL_FIELDS });
		await scenario.pi.promptAndWait("Where are we?");
		for (const command of commands) await scenario.pi.sendRpc(command);
		await scenario.pi.handOff();
		expect(getNotesRoute(scenario)).toBe(route);
		expect(scenario.model.requests[1].cacheRead > 50_000).toBe(route === "live");
	});

	test("is live while Pi refreshes the prompt cache", async () => {
		const usage = { input: 0, output: 1, cacheRead: 60_000, cacheWrite: 0, totalTokens: 60_001, cost: { total: 0 } };
		const scenario = await resumeAfterRequests([], { modelFields: PRICED_MODEL_FIELDS }, (session) => {
			addWorkSteps(session);
			session.clockMs = Date.now() - MINUTE_MS;
			session.add({ type: "usage", kind: "cache_warm", provider: "scripted", model: "main", usage });
		});
		await scenario.pi.handOff();
		expect(getNotesRoute(scenario)).toBe("live");
	});

	test("is side after large reads despite a warm cache, and reads of existing files are reduced to their paths", async () => {
		const scenario = await resumeAfterRequests([[1, 1]], { modelFields: PRICED_MODEL_FIELDS }, (session, home) => {
			session
				.addUserMessage("Study the code.")
				.addToolCall("read", { path: "gone.ts" }, "text of a deleted file\n".repeat(2000));
			for (let index = 0; index < 14; index++) {
				writeFixture(join(home.project, `${index}.ts`), "");
				session.addToolCall("read", { path: `${index}.ts` }, `text of file ${index}.\n`.repeat(2500));
			}
		});
		await scenario.pi.handOff();
		const [{ text, input }] = scenario.model.requests;
		expect(getNotesRoute(scenario)).toBe("side");
		expect(input).toBeLessThan(6500);
		expect(text).toContain("[call read] 0.ts\n[call read] 1.ts");
		expect(text).toContain("text of a deleted file");
		expect(text).toContain("text of file 13.");
	});
});

describe("side call", () => {
	test.each(APIS)("works over %s, and writes nothing to the prompt cache", async (api) => {
		const { pi, model } = await startWithPrompt({ api, config: { writerModel: "scripted/other" } });
		await pi.handOff();
		expect(model.requests[1]).toMatchObject({ model: "other", tools: [], cacheWrite: 0 });
		expect(await pi.getDossier()).toContain("Scripted task.");
	});

	test("sends a session id to a provider that requires one", async () => {
		const { pi, model } = await startWithPrompt({
			config: { writerModel: "opencode-go/notes" },
			pi: (home) => {
				const { scripted } = home.providers;
				const providers = { scripted, "opencode-go": { ...scripted, models: [{ id: "notes" }] } };
				writeFixture(join(home.agentDir, "models.json"), { providers });
			},
		});
		model.script = ({ headers }) => (headers["x-opencode-session"] ? undefined : { status: 400, error: "no session" });
		expect(await pi.runCommand("/sh")).toMatch(/^Handed off/);
		expect(model.requests[1].model).toBe("notes");
	});

	test.each([undefined, "router/auto"])(
		"sends the full transcript to a virtual model, with writerModel %s",
		async (writerModel) => {
			const router = `pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto",
			route: (_, ctx) => ({ model: ctx.modelRegistry.find("scripted", "main"), thinkingLevel: "off" }) });`;
			const scenario = await resumeAfterRequests([[30, 0]], {
				config: { writerModel },
				pi: withExtension(router),
			});
			if (!writerModel) await scenario.pi.sendRpc({ type: "set_model", provider: "router", modelId: "auto" });
			await scenario.pi.handOff();
			expect(getNotesRoute(scenario)).toBe("side");
			expect(scenario.model.requests[0].text.match(/Do step \d+/g)).toHaveLength(40);
			expect(scenario.model.requests[0].input).toBeGreaterThan(12_000);
		},
	);

	test.each([
		["thinks too long", { text: "<think>Let me see", stop: "max_tokens" }],
		[
			"reports no usage",
			{ text: "READY\n## Ta", stop: "max_tokens", usage: { uncached: 0, cacheRead: 0, cacheWrite: 0, output: 0 } },
		],
	])("follows a live reply that hits the length limit when the model %s", async (_, truncatedReply) => {
		const { pi, model } = await startWithPrompt({ settings: { defaultThinkingLevel: "high" } });
		model.script = ({ tools }) => (tools.length ? truncatedReply : undefined);
		expect(await pi.runCommand("/sh")).toMatch(/^Handed off/);
		expect(model.requests.map(({ body }) => body.thinking?.type)).toEqual(["enabled", "enabled", "disabled"]);
		expect(await pi.getDossier()).toContain("Scripted task.");
	});
});

describe("thinking level of the notes request", () => {
	const getEffort = ({ body }) => {
		const lastMessage = (body.messages ?? body.input).at(-1);
		return (lastMessage.output_config ?? lastMessage.reasoning)?.effort;
	};

	test.each(["anthropic-messages", "openai-responses"])(
		"is low over %s when a change keeps the prompt cache",
		async (api) => {
			const { pi, model } = await startWithPrompt({
				api,
				modelFields: { compat: { supportsMidConvoEffort: true } },
				settings: { defaultThinkingLevel: "high" },
				prompt: "Build the parser. ".repeat(4000),
			});
			await pi.handOff();
			await pi.promptAndWait("Go on.");
			expect(model.requests.map(getEffort)).toEqual(["high", "low", "high"]);
			expect(model.requests[1].cacheRead).toBeGreaterThan(18_000);
		},
	);

	test("is the model's lowest level in a side call", async () => {
		const { pi, model } = await startWithPrompt({
			api: "openai-responses",
			modelFields: { thinkingLevelMap: { off: null, minimal: null } },
			config: { writerModel: "scripted/other" },
		});
		await pi.handOff();
		expect(model.requests[1].body.reasoning?.effort).toBe("low");
	});
});
