// Tests handoffs under unusable replies, provider errors, cancellation, concurrent events and disk errors.

import { existsSync, readdirSync, rmSync, symlinkSync } from "node:fs";
import { basename, dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { createGate, createRemoteGate, writeExtension, writeGatedExtension } from "../../support/gate.ts";
import { ROOT, writeFixture } from "../../support/home.ts";
import { createBashCall, createNotesReply, getNotesRequests } from "../../support/model.ts";
import { PIXEL_IMAGE } from "../../support/pixel.ts";
import { createToolLoopScript, startGatedHandoff, startWithPrompt } from "../../support/scenarios.ts";
import { readSessionEntries } from "../../support/session.ts";
import { withExtension } from "../../support/user-messages.ts";

const WAIT_REPLY = { text: "WAIT: the migration is still running" };
const PROMPT_TOO_LONG_ERROR = { status: 400, error: "prompt is too long: 210000 tokens > 200000 maximum" };

/** Asserts that the old session is still active and answers, with no notes request or reply in its context. */
async function expectSessionUsable({ pi, model }, sessionFile) {
	await pi.waitForIdle();
	model.script = () => undefined;
	await pi.promptAndWait("Still there?");
	expect((await pi.getState()).sessionFile).toBe(sessionFile);
	expect(model.requests.at(-1).text).toContain("Build the parser.");
	expect(model.requests.at(-1).text).not.toMatch(/handoff-request|WAIT|READY/);
	expect(pi.getErrors()).toEqual([]);
}

describe("/sh with an unusable notes reply", () => {
	test.each([
		["cut off", (request) => ({ ...createNotesReply(request), stop: "max_tokens" })],
		["lacked Task", () => ({ text: "READY" })],
		["empty", () => ({ text: "" })],
		["called a tool", () => createBashCall("touch ran")],
		["called a tool", () => ({ tool: { name: "no_such_tool", input: {} } })],
	])("retries the request and names the problem: %s", async (problem, badReply) => {
		const { pi, model, home } = await startWithPrompt();
		model.script = (request) => (getNotesRequests(model).length === 1 ? badReply(request) : undefined);
		await pi.handOff();
		expect(model.requests).toHaveLength(3);
		expect(model.requests[2].latestText).toContain(problem);
		expect(await pi.getDossier()).toContain("Scripted task.");
		expect(existsSync(join(home.project, "ran"))).toBe(false);
	});

	test("fails after two attempts and offers a record-only dossier", async () => {
		const { pi, model } = await startWithPrompt({ pi: { answer: () => ({ confirmed: true }) } });
		model.script = () => createBashCall("true");
		await pi.handOff();
		expect(getNotesRequests(model)).toHaveLength(2);
		expect(model.requests).toHaveLength(3);
		expect(pi.getNotices()[0]).toMatch(/failed: no usable notes/);
		expect(await pi.getDossier()).toContain("there are no notes");
	});
});

describe("/sh with a WAIT reply", () => {
	test("choosing Ready repeats the request without the readiness check", async () => {
		const { pi, model } = await startWithPrompt({ pi: { answer: () => ({ value: "Ready" }) } });
		model.script = () => (getNotesRequests(model).length === 1 ? WAIT_REPLY : undefined);
		await pi.handOff();
		expect(pi.getDialogs()).toMatchObject([
			{ title: expect.stringContaining("the migration is still running"), options: ["Wait", "Ready", "Cancel"] },
		]);
		expect(getNotesRequests(model)[1].latestText).not.toContain("WAIT");
	});

	test("choosing Cancel leaves the old session unchanged", async () => {
		const scenario = await startWithPrompt({ pi: { answer: () => ({ value: "Cancel" }) } });
		const { sessionFile } = await scenario.pi.getState();
		scenario.model.script = () => WAIT_REPLY;
		expect(await scenario.pi.runCommand("/sh")).toBe("Handoff cancelled.");
		await expectSessionUsable(scenario, sessionFile);
	});

	test("choosing Wait resumes the tool loop, delivers held prompts and hands off when the agent settles", async () => {
		const gate = await createRemoteGate();
		const replies = [WAIT_REPLY];
		const { launchPi, model } = await createTestEnvironment({
			script: createToolLoopScript([gate.command, "echo second", "echo third"], () => replies.shift()),
		});
		const pi = launchPi({ answer: () => ({ value: "Wait" }) });
		await pi.submitInput("Do three steps.");
		await gate.reached;
		await pi.submitInput("/sh");
		await pi.submitInput("Use the staging database.");
		gate.open();
		await pi.waitForNotice(/^Handed off/);

		expect(model.requests.map(({ isNotesRequest }) => isNotesRequest)).toEqual([
			false,
			true,
			false,
			false,
			false,
			true,
		]);
		expect(model.requests[2].latestText).toContain("Use the staging database.");
		expect(model.requests[2].text).not.toMatch(/handoff-request|WAIT/);
		expect(await pi.getUserMessages()).toEqual([
			expect.stringMatching(/Use the staging database\.[\s\S]*echo third[\s\S]*All done\./),
		]);
	});

	test("/sh-cancel cancels a postponed handoff", async () => {
		const scenario = await startWithPrompt({ pi: { answer: () => ({ value: "Wait" }) } });
		const { sessionFile } = await scenario.pi.getState();
		scenario.model.script = () => WAIT_REPLY;
		await scenario.pi.runCommand("/sh", /work continues in this session/);
		expect(await scenario.pi.runCommand("/sh-cancel")).toBe("Handoff cancelled.");
		await expectSessionUsable(scenario, sessionFile);
		expect(await scenario.pi.runCommand("/sh-cancel")).toBe("No handoff is running.");
	});
});

describe("/sh and the provider", () => {
	test.each(
		[401, 429, 500].flatMap((status) => [
			[status, "live"],
			[status, "side"],
		]),
	)("HTTP %i on the %s route fails the handoff and keeps held prompts for /sh-recover", async (status, route) => {
		const scenario = await startWithPrompt({
			config: route === "side" ? { writerModel: "scripted/other" } : undefined,
		});
		const { pi, model } = scenario;
		const { sessionFile } = await pi.getState();
		const notesGate = await startGatedHandoff(scenario, () => ({ status, error: "the provider's own words" }));
		await pi.submitInput("held prompt");
		notesGate.open();
		await pi.waitForNotice(/Kept for \/sh-recover: 1 held prompt/);

		expect(pi.getNotices()[0]).toMatch(/^The handoff failed: .*the provider's own words/);
		expect(pi.getNotices().join()).not.toMatch(/cancel/i);
		expect(model.requests.slice(1).every(({ isNotesRequest }) => isNotesRequest)).toBe(true);
		await expectSessionUsable(scenario, sessionFile);
		await pi.promptAndWait("/sh-recover execute");
		expect(await pi.getUserMessages()).toEqual(["Build the parser.", "Still there?", "held prompt"]);
	});

	test("a stalled stream fails the handoff after Pi's idle timeout", async () => {
		const scenario = await startWithPrompt({ settings: { httpIdleTimeoutMs: 1000, retry: { enabled: false } } });
		const { sessionFile } = await scenario.pi.getState();
		scenario.model.script = () => ({ text: "READY\n## Ta", stall: true });
		expect(await scenario.pi.runCommand("/sh")).toMatch(/^The handoff failed/);
		await scenario.pi.waitForEvent(({ method, statusText }) => method === "setStatus" && !statusText);
		await expectSessionUsable(scenario, sessionFile);
	});

	test("a prompt-too-long error shrinks the side call until it fits", async () => {
		const { pi, model } = await startWithPrompt({ prompt: "Read all of this. ".repeat(8000) });
		model.script = ({ input }) => (input > 5000 ? PROMPT_TOO_LONG_ERROR : undefined);
		await pi.handOff();
		expect(model.requests.at(-1).body.tools).toBeUndefined();
		expect(await pi.getDossier()).toContain("Scripted task.");
		expect(pi.events.filter(({ type }) => type === "compaction_start")).toEqual([]);
	});

	test("a prompt-too-long error on every attempt offers a record-only dossier", async () => {
		const { pi, model } = await startWithPrompt({ pi: { answer: () => ({ confirmed: true }) } });
		model.script = () => PROMPT_TOO_LONG_ERROR;
		await pi.handOff();
		expect(pi.getNotices()[0]).toMatch(/failed: .*prompt is too long/);
		expect(await pi.getDossier()).toContain("Build the parser.");
	});

	test("a nearly full context selects a side call and triggers no compaction", async () => {
		const { pi, model } = await startWithPrompt({
			contextWindow: 40_000,
			settings: { compaction: { reserveTokens: 1000 } },
			prompt: "Read this. ".repeat(12_500),
		});
		await pi.handOff();
		expect(model.requests).toHaveLength(2);
		expect(model.requests[1].body.tools).toBeUndefined();
	});

	test.each([undefined, "added/model"])(
		"a provider registered by another extension works with writerModel %s",
		async (writerModel) => {
			const { launchPi, model, home } = await createTestEnvironment({ config: { writerModel } });
			const provider = writeExtension(
				home,
				`const { streamSimple } = await import("@earendil-works/pi-ai");
			pi.registerProvider("added", { baseUrl: "${model.url}", apiKey: "key", api: "added-api",
				streamSimple: (model, context, options) => streamSimple({ ...model, api: "anthropic-messages" }, context, options),
				models: [{ id: "model", name: "Added", reasoning: false, input: ["text"], contextWindow: 200000, maxTokens: 8000,
					cost: { input: 0, output: 0, cacheRead: 0, cacheWrite: 0 } }] });`,
			);
			const pi = launchPi({ extensions: [ROOT, provider] });
			await pi.sendRpc({ type: "set_model", provider: "added", modelId: "model" });
			await pi.promptAndWait("Build the parser.");
			await pi.handOff();
			expect(model.requests[1].body.model).toBe("model");
			expect(await pi.getDossier()).toContain("Scripted task.");
			expect((await pi.getState()).model.provider).toBe("added");
		},
	);
});

describe("handoff cancellation", () => {
	test.each([
		["/sh-cancel", undefined, (pi) => pi.submitInput("/sh-cancel")],
		["an abort", undefined, (pi) => pi.sendRpc({ type: "abort" })],
		["/compact", undefined, (pi) => pi.sendRpc({ type: "compact" })],
		["/sh-cancel with writerModel", "scripted/other", (pi) => pi.submitInput("/sh-cancel")],
	])("%s during the notes request keeps held prompts for /sh-recover", async (_, writerModel, cancel) => {
		const scenario = await startWithPrompt({ config: { writerModel } });
		const { pi } = scenario;
		const { sessionFile } = await pi.getState();
		await startGatedHandoff(scenario);
		await pi.submitInput("held prompt");
		await cancel(pi);
		await pi.waitForNotice(/Kept for/);
		expect(pi.getNotices()).toEqual(["Handoff cancelled.", "Kept for /sh-recover: 1 held prompt."]);
		await expectSessionUsable(scenario, sessionFile);
		expect(await pi.runCommand("/sh-recover inspect")).toContain("1. held prompt");
		await pi.runCommand("/sh-recover discard", /Discarded/);
		expect(await pi.runCommand("/sh-recover")).toMatch(/Nothing to recover/);
		expect(await pi.getUserMessages()).not.toContain("held prompt");
	});

	test("an abort while a dialog pauses the tool loop cancels the handoff without hanging", async () => {
		const gate = await createRemoteGate();
		const environment = await createTestEnvironment({
			script: createToolLoopScript([gate.command, "true"], () => WAIT_REPLY),
		});
		const pi = environment.launchPi({ answer: () => new Promise(() => {}) });
		await pi.submitInput("Build the parser.");
		await gate.reached;
		await pi.submitInput("/sh");
		gate.open();
		await pi.waitForEvent(({ method }) => method === "select");
		await pi.sendRpc({ type: "abort" });
		expect(pi.getNotices()).toEqual(["Handoff cancelled."]);
		await expectSessionUsable({ ...environment, pi }, (await pi.getState()).sessionFile);
	});

	test("/sh immediately after /sh-cancel succeeds", async () => {
		const scenario = await startWithPrompt();
		await startGatedHandoff(scenario);
		scenario.model.script = () => undefined;
		void scenario.pi.submitInput("/sh-cancel");
		await scenario.pi.handOff();
		expect(await scenario.pi.getDossier()).toContain("Scripted task.");
	});

	test("/sh-cancel before the tool boundary does not interrupt the tool loop", async () => {
		const gate = await createRemoteGate();
		const { launchPi, model } = await createTestEnvironment({ script: createToolLoopScript([gate.command, "true"]) });
		const pi = launchPi();
		await pi.submitInput("Do two steps.");
		await gate.reached;
		await pi.submitInput("/sh");
		await pi.submitInput("/sh-cancel");
		gate.open();
		await pi.waitForSettled();
		expect(model.requests.map(({ isNotesRequest }) => isNotesRequest)).toEqual([false, false, false]);
	});
});

describe("concurrent events during a handoff", () => {
	const wakeExtension = `pi.registerCommand("wake", { handler: async () =>
			pi.sendMessage({ customType: "job", content: "A job ended.", display: true }, { triggerTurn: true, deliverAs: "followUp" }) });`;

	test("a queued follow-up runs once, before the notes request", async () => {
		const gate = createGate();
		const { launchPi, model } = await createTestEnvironment({
			script: ({ latestText, isNotesRequest }) =>
				isNotesRequest ? undefined : latestText.includes("follow") ? { text: "Follow-up done." } : gate.waitUntilOpen(),
		});
		const pi = launchPi();
		await pi.submitInput("Build the parser.");
		await gate.reached;
		await pi.submitInput("Then follow up.", { streamingBehavior: "followUp" });
		await pi.submitInput("/sh");
		gate.open();
		await pi.waitForNotice(/^Handed off/);
		expect(model.requests.map(({ isNotesRequest }) => isNotesRequest)).toEqual([false, false, true]);
		expect(await pi.getUserMessages()).toEqual([expect.stringContaining("Follow-up done.")]);
	});

	test("a turn that an extension queues during the notes request runs, and the notes are requested again", async () => {
		const scenario = await startWithPrompt({ pi: withExtension(wakeExtension) });
		const notesGate = await startGatedHandoff(scenario);
		await scenario.pi.submitInput("/wake");
		notesGate.open();
		await scenario.pi.waitForNotice(/^Handed off/);
		expect(scenario.model.requests.map(({ isNotesRequest }) => isNotesRequest)).toEqual([false, true, false, true]);
		expect(scenario.model.requests[3].text).toContain("A job ended.");
	});

	test("a turn queued during the dossier review runs and is included in the dossier", async () => {
		const [toolGate, reviewGate] = [await createRemoteGate(), createGate()];
		const { launchPi, home } = await createTestEnvironment({ script: createToolLoopScript([toolGate.command]) });
		const pi = launchPi({
			...withExtension(wakeExtension)(home),
			answer: ({ prefill }) => reviewGate.waitUntilOpen().then(() => ({ value: prefill })),
		});
		await pi.submitInput("Build the parser.");
		await toolGate.reached;
		await pi.submitInput("/handoff");
		toolGate.open();
		await reviewGate.reached;
		await pi.submitInput("/wake");
		reviewGate.open();
		await pi.waitForNotice(/^Handed off/);
		expect(await pi.getDossier()).toContain("All done.");
	});

	test("/sh --save in a tool loop resumes the old session with held prompts and without the notes request", async () => {
		const toolGate = await createRemoteGate();
		const { launchPi, model } = await createTestEnvironment({
			script: createToolLoopScript([toolGate.command, "true"]),
		});
		const pi = launchPi();
		await pi.submitInput("Build the parser.");
		await toolGate.reached;
		await pi.submitInput("/sh --save");
		await pi.submitInput("held prompt");
		toolGate.open();
		await pi.waitForSettled();
		expect(pi.getNotices()).toEqual([expect.stringMatching(/^Saved handoff/)]);
		expect(model.requests.map(({ text }) => text.includes("<handoff-request>"))).toEqual([false, true, false, false]);
		expect(model.requests[2].latestText).toContain("held prompt");
	});

	test("a vetoed session switch keeps the dossier and held prompts, and /sh-recover requests no new notes", async () => {
		const vetoOnce = `pi.on("session_before_switch", () => (globalThis.vetoed ? undefined : { cancel: (globalThis.vetoed = true) }));`;
		const scenario = await startWithPrompt({ pi: withExtension(vetoOnce) });
		const { pi, model } = scenario;
		const { sessionFile } = await pi.getState();
		const notesGate = await startGatedHandoff(scenario);
		await pi.submitInput("held prompt");
		notesGate.open();
		expect(await pi.waitForNotice(/Kept for/)).toContain("the dossier and 1 held prompt");
		expect(pi.getNotices()[0]).toMatch(/failed: another extension vetoed/);
		expect((await pi.getState()).sessionFile).toBe(sessionFile);

		await pi.handOff("/sh-recover execute");
		expect(await pi.getUserMessages()).toEqual([expect.stringContaining("Scripted task."), "held prompt"]);
		expect(getNotesRequests(model)).toHaveLength(1);
	});

	test("/new, /resume, /fork, /tree and a second /sh are rejected with a notice", async () => {
		const treeExtension = `pi.registerCommand("go-back", { handler: async (id, ctx) => void (await ctx.navigateTree(id)) });`;
		const scenario = await startWithPrompt({
			config: { writerModel: "scripted/other" },
			pi: withExtension(treeExtension),
		});
		const { pi } = scenario;
		const { sessionFile } = await pi.getState();
		const entryId = readSessionEntries(sessionFile).find(({ message }) => message?.role === "user").id;
		const notesGate = await startGatedHandoff(scenario);
		await pi.submitInput("held prompt");
		for (const command of [
			{ type: "new_session" },
			{ type: "switch_session", sessionPath: sessionFile },
			{ type: "fork", entryId },
		]) {
			expect((await pi.sendRpc(command)).data.cancelled).toBe(true);
		}
		await pi.submitInput(`/go-back ${entryId}`);
		await pi.submitInput("/sh");
		expect(pi.getNotices()).toEqual(Array(5).fill(expect.stringMatching(/handoff is (already )?running/i)));
		notesGate.open();
		await pi.waitForNotice(/1 prompt delivered/);
	});

	test("/reload ends the handoff without errors, and the next handoff succeeds", async () => {
		const reloadExtension = `pi.registerCommand("again", { handler: (_, ctx) => ctx.reload() });`;
		const scenario = await startWithPrompt({
			config: { writerModel: "scripted/other" },
			pi: withExtension(reloadExtension),
		});
		const { pi } = scenario;
		const notesGate = await startGatedHandoff(scenario);
		await pi.submitInput("held prompt");
		await pi.submitInput("/again");
		notesGate.open();
		await pi.promptAndWait("/sh-recover execute");
		await pi.handOff();
		expect(await pi.getDossier()).toContain("held prompt");
		expect(pi.getErrors()).toEqual([]);
	});

	test("/sh-cancel and /sh during the session switch are rejected, and the handoff completes", async () => {
		const switchGate = await createRemoteGate();
		const { pi } = await startWithPrompt({
			pi: (home) => ({ extensions: [ROOT, writeGatedExtension(home, switchGate)] }),
		});
		await pi.submitInput("/sh --now");
		await switchGate.reached;
		await pi.submitInput("/sh-cancel");
		await pi.submitInput("/sh");
		switchGate.open();
		await pi.waitForNotice(/^Handed off/);
		expect(pi.getNotices().slice(0, 2)).toEqual([
			expect.stringMatching(/^Too late/),
			expect.stringMatching(/^\/sh came while/),
		]);
		expect(pi.getErrors()).toEqual([]);
	});

	test("a held prompt that another extension consumes is not offered again after a kill", async () => {
		const gate = await createRemoteGate();
		const scenario = await startWithPrompt({
			pi: withExtension(`pi.on("input", async ({ text }) => {
				if (text === "behind it") await fetch("${gate.url}");
				return text === "eaten" ? { action: "handled" } : undefined;
			});`),
		});
		const notesGate = await startGatedHandoff(scenario);
		await scenario.pi.submitInput("eaten", { images: [PIXEL_IMAGE] });
		await scenario.pi.submitInput("behind it");
		notesGate.open();
		await gate.reached;
		await scenario.pi.kill();
		expect(await scenario.launchPi().runCommand("/sh-recover inspect", /^(?!An interrupted)/)).toMatch(
			/1 held prompt\n1\. behind it$/,
		);
	});
});

describe("disk errors during a handoff", () => {
	test("an unwritable journal stops the handoff before any request", async () => {
		const scenario = await startWithPrompt();
		writeFixture(join(scenario.home.dataDirectory, "journal"), "a file where the folder should be");
		expect(await scenario.pi.runCommand("/sh")).toMatch(/cannot start: cannot write the journal in .*journal.*ENOTDIR/);
		expect(scenario.model.requests).toHaveLength(1);
		await expectSessionUsable(scenario, (await scenario.pi.getState()).sessionFile);
	});

	test.runIf(existsSync("/dev/full"))(
		"a full disk returns the prompt to the editor and leaves the old session usable",
		async () => {
			const scenario = await startWithPrompt();
			const { pi, home } = scenario;
			const { sessionFile } = await pi.getState();
			const notesGate = await startGatedHandoff(scenario);
			const journal = readdirSync(join(home.dataDirectory, "journal"), { recursive: true }).find((name) =>
				name.endsWith(".jsonl"),
			);
			rmSync(join(home.dataDirectory, "journal", journal));
			symlinkSync("/dev/full", join(home.dataDirectory, "journal", journal));
			expect(await pi.runCommand("my words")).toMatch(/not held: .*no space left on device.*back in the editor/);
			expect(pi.events.find(({ method }) => method === "set_editor_text").text).toBe("my words");
			notesGate.open();
			await pi.waitForNotice(/The handoff failed: .*no space left on device/);
			await expectSessionUsable(scenario, sessionFile);
		},
	);

	test.runIf(existsSync("/dev/full"))("a new session that the disk has no room for leaves no file", async () => {
		const fillDisk = `pi.on("session_shutdown", async ({ reason, targetSessionFile }) =>
			reason === "new" && (await import("node:fs")).symlinkSync("/dev/full", targetSessionFile));`;
		const { pi } = await startWithPrompt({ pi: withExtension(fillDisk) });
		const { sessionFile } = await pi.getState();
		expect(await pi.runCommand("/sh --now")).toMatch(/failed: the new session could not be saved/);
		expect(readdirSync(dirname(sessionFile))).toEqual([basename(sessionFile)]);
	});

	test("a failure to save the new session switches back to the old one", async () => {
		const blockTarget = `pi.on("session_shutdown", async ({ reason, targetSessionFile }) =>
			reason === "new" && (await import("node:fs")).mkdirSync(targetSessionFile));`;
		const scenario = await startWithPrompt({ pi: withExtension(blockTarget) });
		const { sessionFile } = await scenario.pi.getState();
		expect(await scenario.pi.runCommand("/sh")).toMatch(/failed: the new session could not be saved/);
		await scenario.pi.waitForNotice(/Kept for \/sh-recover: the dossier/);
		expect(await scenario.pi.runCommand("/sh-recover inspect")).toContain("the dossier");
		await expectSessionUsable(scenario, sessionFile);
	});
});
