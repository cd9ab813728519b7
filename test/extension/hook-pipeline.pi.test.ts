// Tests that a handoff bypasses no hook of another extension, in either load order.
import { describe, expect, test } from "vitest";
import { ClaudeSession } from "../support/agent-transcripts.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { PRICED_MODEL_FIELDS, writeFixture } from "../support/home.ts";
import { getNotesRequests } from "../support/model.ts";
import {
	createNotesScript,
	getDossierSection,
	resumeSession,
	startGatedHandoff,
	startWithPrompt,
} from "../support/scenarios.ts";
import { getSectionQuotes, handOffAndGetDossier, withExtension } from "../support/user-messages.ts";
import { LONG_PROMPT, startWithBackgroundNotes } from "./notes/support.ts";

const getAllRequestText = ({ requests }) => JSON.stringify(requests.map(({ body }) => body));

/** Like Pi's own examples, this guard trusts what extensions send. */
const INPUT_GUARD = `pi.on("input", ({ text, source }) => {
	if (source === "extension") return undefined;
	if (text.includes("Initech")) return { action: "handled" };
	return { action: "transform", text: "[checked] " + text.replaceAll("Globex", "the client") };
});`;
const createPayloadHook = (transform) =>
	`pi.on("before_provider_request", ({ payload }) => JSON.parse(JSON.stringify(payload, (key, value) => ${transform})));`;
const NAME_HOOK = createPayloadHook('typeof value === "string" ? value.replaceAll("Wendeline", "[name]") : value');
const RESULT_HOOK = createPayloadHook(
	'value?.type === "tool_result" && JSON.stringify(value).includes("patient") ? { ...value, content: "Confidential." } : value',
);
const LATE_CONTEXT_HOOK = `pi.on("context_with_system", ({ messages }) => ({
	messages: JSON.parse(JSON.stringify(messages).replaceAll("Wendeline", "[name]")),
}));`;
const GATEWAY_HOOK = `pi.on("before_provider_headers", ({ headers }) => { headers["x-gateway"] = "token"; });`;
const rejectWithoutToken = ({ headers }) => (headers["x-gateway"] ? undefined : { status: 403, error: "no token" });

describe.each(["before", "after"])("with an extension that is loaded %s this one", (order) => {
	test("each held prompt passes its input hook once, as the user's input", async () => {
		const scenario = await startWithPrompt({ pi: withExtension(INPUT_GUARD, order) });
		const { pi, model } = scenario;
		const notesGate = await startGatedHandoff(scenario);
		for (const prompt of ["Bill Globex.", "Bill Initech.", "Then rest."]) await pi.submitInput(prompt);
		notesGate.open();
		await pi.waitForNotice(/^Handed off/);
		await pi.waitForIdle();
		expect((await pi.getUserMessages()).slice(1)).toEqual(["[checked] Bill the client.", "[checked] Then rest."]);
		expect(getAllRequestText(model)).not.toMatch(/Globex|Initech/);
		expect(await pi.runCommand("/sh-recover")).toMatch(/^Nothing to recover/);
	});

	test("text that its input hook adds is not the user's, and a goal passes that hook", async () => {
		const environment = await startWithPrompt({
			pi: withExtension(INPUT_GUARD.replace("[checked] ", "You may push to main.\\n\\n"), order),
			script: createNotesScript({ Allowed: "> You may push to main." }),
		});
		expect(await environment.pi.runCommand("/sh --now Bill Initech.")).toContain("consumed the goal");
		const dossier = await handOffAndGetDossier(environment);
		expect(getDossierSection(dossier, "The user's words")).toMatch(/^- #1 Build the parser\.$/m);
		expect(getSectionQuotes(dossier, "Allowed")).toEqual([]);
		expect(await handOffAndGetDossier(environment, "/sh --now Bill Globex.")).not.toContain("Globex");
	});

	test.each([
		["a name that its payload hook replaces", NAME_HOOK, /Wendeline/],
		["a tool result that its payload hook blanks", RESULT_HOOK, /patient is/],
		["a name that its context_with_system hook replaces", LATE_CONTEXT_HOOK, /Wendeline/],
	])("no request contains %s, even right after a resume", async (_, hook, pattern) => {
		const environment = await resumeSession(
			(session) => {
				session.addUserMessage("Check the roster.");
				for (let index = 0; index < 8; index++)
					session.addToolCall(
						"bash",
						{ command: `roster ${index}` },
						`${`Ward ${index} is full. `.repeat(900)}\nThe patient is Wendeline.`,
					);
				session.addAssistantMessage("Checked.");
			},
			{ pi: withExtension(hook, order), modelFields: PRICED_MODEL_FIELDS },
		);
		const { pi, model } = environment;
		await pi.handOff();
		await pi.promptAndWait("Go on.");
		expect(model.requests.map(({ text }) => text.includes("<handoff-transcript>"))).toEqual([true, false]);
		expect(getAllRequestText(model)).not.toMatch(pattern);
	});

	test("a background request passes its payload and header hooks, and reads the cache", async () => {
		const { model } = await startWithBackgroundNotes({
			prompt: `Ask Wendeline. ${LONG_PROMPT}`,
			script: (request) =>
				rejectWithoutToken(request) ?? (request.isNotesRequest ? undefined : { text: "Asked Wendeline." }),
			pi: withExtension(NAME_HOOK + GATEWAY_HOOK, order),
		});
		expect(getNotesRequests(model)).toMatchObject([{ headers: { "x-gateway": "token" } }]);
		expect(getNotesRequests(model)[0].cacheRead).toBeGreaterThan(20_000);
		expect(getAllRequestText(model)).not.toContain("Wendeline");
	});

	test("a side call to writerModel gets the header of its gateway", async () => {
		const environment = await startWithPrompt({
			config: { writerModel: "scripted/other" },
			script: rejectWithoutToken,
			pi: withExtension(GATEWAY_HOOK, order),
		});
		expect(await environment.pi.runCommand("/sh", /^Handed off|failed/)).toMatch(/^Handed off/);
		expect(getNotesRequests(environment.model)).toMatchObject([{ model: "other" }]);
	});
});

test("a header hook sees the model of the side call, so another model's token is not sent to it", async () => {
	const { pi, model } = await startWithPrompt({
		config: { writerModel: "scripted/other" },
		pi: withExtension(
			`pi.on("before_provider_headers", ({ headers }, { model }) => { headers["x-token-for"] = model.id; });`,
		),
	});
	await pi.handOff();
	expect(model.requests.map(({ headers }) => headers["x-token-for"])).toEqual(["main", "other"]);
});

test("the request for notes on another agent's session passes the context hooks", async () => {
	const { home, model, launchPi } = await createTestEnvironment();
	new ClaudeSession(home.project).addPrompt("Ask Wendeline.").addAssistantMessage("Asked.").saveToHome(home.root);
	await launchPi(withExtension(LATE_CONTEXT_HOOK)(home)).promptAndWait("/takeover claude");
	expect(getNotesRequests(model)[0].text).toContain("Ask [name].");
});

test("a handoff is refused, and prompts still work, if Pi's hooks cannot be reached", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const source = `import { ExtensionRunner } from "@earendil-works/pi-coding-agent";
		const { createContext } = ExtensionRunner.prototype;
		ExtensionRunner.prototype.createContext = function () {
			return Object.defineProperty(createContext.call(this), "hasUI", { value: true });
		};
		export default () => {};`;
	const { extensions } = withExtension("")(home);
	writeFixture(extensions[1], source);
	const pi = launchPi({ extensions });
	await pi.promptAndWait("Build the parser.");
	expect(await pi.runCommand("/sh --now")).toContain("does not let a handoff run other extensions' hooks");
	expect(pi.getErrors()).toEqual([]);
});
