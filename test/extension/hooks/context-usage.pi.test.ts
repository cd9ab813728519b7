// Tests when context usage triggers an automatic handoff.
import { globSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { writeExtension } from "../../support/gate.ts";
import { ROOT, writeFixture } from "../../support/home.ts";
import { createBashCall } from "../../support/model.ts";
import { createToolLoopScript } from "../../support/scenarios.ts";

/** Returns `count` shell commands that each print about 10,000 tokens. */
const createLargeOutputCommands = (count) =>
	Array.from({ length: count }, (_, step) => `printf 'step ${step} %040000d' 0`);
const createAutoOptions = (percent) => ({ contextWindow: 100_000, config: { auto: { enabled: true, percent } } });
const getHandoffNotices = (pi) => pi.getNotices().filter((notice) => notice.startsWith("Handed off"));
const waitForCompletion = (pi) =>
	pi.waitForEvent(({ type, message }) => type === "message_end" && message.content[0]?.text === "All done.");

/** Runs `command`, postpones the handoff with "Wait", and starts a tool loop that fills the context. */
async function setupPostponedHandoff(command) {
	const replyNotReady = ({ latestText }) => (latestText.includes("WAIT") ? { text: "WAIT: half way" } : undefined);
	const environment = await createTestEnvironment({
		...createAutoOptions(60),
		script: createToolLoopScript([], replyNotReady),
	});
	const pi = environment.launchPi({ answer: () => ({ value: "Wait" }) });
	await pi.promptAndWait("Build the parser.");
	await pi.runCommand(command, /tried again/);
	environment.model.script = createToolLoopScript(createLargeOutputCommands(9), replyNotReady);
	await pi.submitInput("Do every step.");
	return { ...environment, pi };
}

test("a postponed handoff keeps its goal when the automatic threshold is reached", async () => {
	const { pi } = await setupPostponedHandoff("/sh port the lexer");
	await pi.waitForNotice(/^Handed off/);
	expect(await pi.getDossier()).toMatch(/typed by the user:\*\*\s+>? ?port the lexer/);
	expect(pi.getDialogs()).toHaveLength(1);
});

test("a postponed /sh --save still saves to the shelf, and the automatic handoff follows", async () => {
	const { pi, home } = await setupPostponedHandoff("/sh --save");
	await pi.waitForNotice(/^Handed off/);
	expect(pi.getNotices().join("\n")).toMatch(/Saved handoff[\s\S]*Handed off/);
	expect(globSync(join(home.dataDirectory, "shelf/**/*.md"))).toHaveLength(1);
	expect(pi.events.filter(({ type, result }) => type === "compaction_end" && result)).toEqual([]);
});

test("automatic handoffs without progress stop with one notice, and the task then completes", async () => {
	let callCount = 0;
	// The agent rereads either file whenever it is missing from the context, and every call has a small unique output.
	const script = ({ text, isNotesRequest }) => {
		if (isNotesRequest) return undefined;
		const missingName = ["a", "b"].find((name) => !text.includes(name.repeat(30_000)));
		if (missingName) return createBashCall(`date +%N; cat ${missingName}.txt`);
		return !pi.getNotices().some((notice) => /no progress/.test(notice))
			? createBashCall(`echo look ${++callCount}; sleep 0.05`)
			: { text: "All done." };
	};
	const { launchPi, home } = await createTestEnvironment({ ...createAutoOptions(12), script });
	for (const name of ["a", "b"]) writeFixture(join(home.project, `${name}.txt`), name.repeat(45_000));
	const pi = launchPi();
	await pi.submitInput("Compare the two files.");
	await Promise.race([waitForCompletion(pi), pi.waitForEvent(() => getHandoffNotices(pi).length > 4)]);
	expect(getHandoffNotices(pi)).toHaveLength(2);
	expect(pi.getNotices().filter((notice) => /no progress/.test(notice))).toHaveLength(1);
});

test("the automatic handoff uses the responding model's context window if a virtual model declares none", async () => {
	const { launchPi, home } = await createTestEnvironment({
		...createAutoOptions(30),
		script: createToolLoopScript(createLargeOutputCommands(6)),
	});
	const router = writeExtension(
		home,
		`pi.registerVirtualModel({ provider: "router", id: "auto", name: "Auto",
			route: (_, ctx) => ({ model: ctx.modelRegistry.find("scripted", "main"), thinkingLevel: "off" }) });`,
	);
	const pi = launchPi({ extensions: [ROOT, router], args: ["--model", "router/auto"] });
	await pi.submitInput("Do every step.");
	await pi.waitForNotice(/^Handed off/);
	await waitForCompletion(pi);
	expect((await pi.getState()).model.id).toBe("auto");
});

test.each([
	["small steps", 2000, 1],
	["steps that skip the whole range for the hint", 50_000, 0],
])(
	"on a window of 64,000 tokens with %s, the /sh hint comes well before the compaction or not at all",
	async (_, stepLength, hintCount) => {
		const commands = Array.from({ length: Math.ceil(200_000 / stepLength) }, () => `printf '%0${stepLength}d' 0`);
		const { launchPi } = await createTestEnvironment({ contextWindow: 64_000, script: createToolLoopScript(commands) });
		const pi = launchPi();
		await pi.submitInput("Do every step.");
		const compactionIndex = pi.events.indexOf(await pi.waitForEvent(({ type }) => type === "compaction_start"));
		const hintIndexes = pi.events.flatMap(({ message }, index) => (/% full/.test(message) ? index : []));
		expect(hintIndexes).toHaveLength(hintCount);
		for (const index of hintIndexes)
			expect(
				pi.events.slice(index, compactionIndex).filter(({ type }) => type === "turn_start").length,
			).toBeGreaterThan(8);
	},
);

test("auto.tokens starts an automatic handoff below auto.percent", async () => {
	const { launchPi, model } = await createTestEnvironment({
		contextWindow: 1_000_000,
		config: { auto: { enabled: true, tokens: 30_000 } },
		script: createToolLoopScript(createLargeOutputCommands(5)),
	});
	const pi = launchPi();
	await pi.submitInput("Do every step.");
	await Promise.race([waitForCompletion(pi), pi.waitForNotice(/^Handed off/)]);
	await pi.waitForNotice(/^Handed off|unknown key/);
	expect(getHandoffNotices(pi)).toHaveLength(1);
	expect(model.requests.find(({ isNotesRequest }) => isNotesRequest).input).toBeLessThan(35_000);
});
