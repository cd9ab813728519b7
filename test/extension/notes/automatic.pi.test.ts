// Tests that an automatic handoff requests its notes in the background while the agent keeps working.
import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createGate, writeExtension } from "../../support/gate.ts";
import { ROOT } from "../../support/home.ts";
import { APIS, createBashCall, getNotesRequests } from "../../support/model.ts";
import { createNotesScript } from "../../support/scenarios.ts";
import { AHEAD_OPTIONS, LONG_PROMPT, waitForBackgroundNotes } from "./support.ts";

const script = createNotesScript({ Decisions: "Written meanwhile." });

/**
 * Starts a tool loop just below the threshold, whose replies are `createStep(stepNumber)` until the new session ends
 * it. Notes requests block on the returned `notesGate`. `hook` is the source of a second extension.
 */
async function startToolLoop(createStep, { hook = "", ...options } = {}) {
	const [notesGate, config] = [createGate(), { auto: { enabled: true, percent: 28 } }];
	const environment = await createTestEnvironment({ ...AHEAD_OPTIONS, config, ...options });
	let stepCount = 0;
	environment.model.script = async (request) => {
		if (request.isNotesRequest) return notesGate.waitUntilOpen().then(() => script(request));
		if (request.text.startsWith("# Handoff")) return { text: "All done." };
		if (++stepCount === 3) await notesGate.reached;
		return createStep(stepCount);
	};
	const pi = environment.launchPi({ extensions: [ROOT, writeExtension(environment.home, hook)] });
	await pi.submitInput(LONG_PROMPT);
	return { ...environment, pi, notesGate };
}

test.each(APIS)(
	"automatic handoff over %s requests notes before the threshold, and switches at the next tool boundary",
	async (api) => {
		const fifthStepGate = createGate();
		const createStep = async (stepNumber) => {
			if (stepNumber === 5) await fifthStepGate.waitUntilOpen();
			return createBashCall(`echo result $((${stepNumber} * 111))`);
		};
		const { pi, model, notesGate } = await startToolLoop(createStep, { api });
		await fifthStepGate.reached;
		expect(pi.events.filter(({ statusKey }) => statusKey === "handoff")).toEqual([]);
		notesGate.open();
		await waitForBackgroundNotes(pi);
		fifthStepGate.open();
		const { text } = await model.waitForRequest((request) => request.text.startsWith("# Handoff"));
		const [request] = getNotesRequests(model);
		expect([getNotesRequests(model).length, request.input < 28_000, request.cacheRead > 24_000]).toEqual([
			1,
			true,
			true,
		]);
		for (const part of ["Written meanwhile.", "result 222", "result 555"]) expect(text).toContain(part);
		expect(text).not.toContain("result 666");
		expect(pi.getErrors()).toEqual([]);
	},
);

test.each([
	["would no longer fit in the dossier", (stepNumber) => createBashCall(`seq ${stepNumber}000 ${stepNumber}150`)],
	[
		"would trigger Pi's compaction",
		(stepNumber) => createBashCall(stepNumber < 3 ? "true" : `printf 'step ${stepNumber} %024000d' 0`),
	],
])("automatic handoff awaits the pending notes when more work %s", async (_, createStep) => {
	const { pi, model, notesGate } = await startToolLoop(createStep);
	await pi.waitForEvent(({ statusKey, statusText }) => statusKey === "handoff" && /writing/i.test(statusText));
	notesGate.open();
	await pi.waitForNotice(/^Handed off/);
	expect(await pi.getDossier()).toContain("Written meanwhile.");
	expect(getNotesRequests(model)).toHaveLength(1);
	expect(pi.events.filter(({ type, result }) => type === "compaction_end" && result)).toEqual([]);
});

test("background notes request omits results that hooks have not seen, and keeps the hooks' payload edits", async () => {
	const hook = `pi.on("context", ({ messages }) => ({ messages: JSON.parse(JSON.stringify(messages).replaceAll("ZANZIBAR", "[gone]")) }));
		pi.on("before_provider_request", ({ payload }) => { payload.messages = JSON.parse(JSON.stringify(payload.messages).replaceAll("TIMBUKTU", "[lost]")); });`;
	const { model, notesGate } = await startToolLoop(() => createBashCall("echo zanzibar timbuktu | tr a-z A-Z"), {
		hook,
	});
	await notesGate.reached;
	expect(getNotesRequests(model)[0].text).toContain("[gone] [lost]");
	expect(getNotesRequests(model)[0].text).not.toMatch(/ZANZIBAR|TIMBUKTU/);
});

test("automatic handoff falls back to a live request when the background request fails", async () => {
	const { pi, model, notesGate } = await startToolLoop((stepNumber) =>
		createBashCall(`seq ${stepNumber}000 ${stepNumber}500`),
	);
	const loopScript = model.script;
	model.script = async (request) => {
		const reply = await loopScript(request);
		return request === getNotesRequests(model)[0] ? { status: 403, error: "no header" } : reply;
	};
	notesGate.open();
	await pi.waitForNotice(/^Handed off/);
	expect([getNotesRequests(model).length, pi.getNotices().length]).toEqual([2, 1]);
});
