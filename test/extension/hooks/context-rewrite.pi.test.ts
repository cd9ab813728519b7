import { expect, test } from "vitest";
import { APIS } from "../../support/model.ts";
import { startGatedHandoff, startWithPrompt } from "../../support/scenarios.ts";
import { withExtension } from "../../support/user-messages.ts";

const hasConsecutiveUserMessages = ({ messages }) =>
	messages.some(({ role }, index) => role === "user" && messages[index + 1]?.role === "user");
const requireAlternatingRoles = (request) =>
	hasConsecutiveUserMessages(request) ? { status: 400, error: "roles must alternate" } : undefined;

test.each(APIS)("requests over %s contain no consecutive user messages after a handoff", async (api) => {
	const environment = await startWithPrompt({ api, script: requireAlternatingRoles });
	const { pi, model, launchPi } = environment;
	const writerGate = await startGatedHandoff(environment, requireAlternatingRoles);
	await pi.submitInput("first held");
	await pi.submitInput("second held");
	writerGate.open();
	await pi.waitForNotice(/^Handed off/);
	await pi.waitForIdle();
	expect(model.requests.at(-1).latestText).toMatch(/^# Handoff[\s\S]*\nfirst held\s+second held$/);
	expect((await pi.getUserMessages()).slice(1)).toEqual(["first held", "second held"]);

	await pi.handOff("/sh --now");
	await pi.handOff("/sh write the tests");
	await model.waitForRequest(
		({ latestText, isNotesRequest }) => !isNotesRequest && latestText.includes("write the tests"),
	);
	await pi.waitForIdle();
	await pi.kill();
	await launchPi({ args: ["-c"] }).promptAndWait("After a restart.");
	expect(model.requests.at(-1).latestText).toBe("After a restart.");
	expect(model.requests.filter(hasConsecutiveUserMessages)).toEqual([]);
});

test("Pi's summary gets the pinned rules, however many messages another extension inserts before it", async () => {
	const hook = `pi.on("context", ({ messages }) =>
		({ messages: [...Array(150).fill({ role: "user", content: "A memory.", timestamp: 1 }), ...messages] }));`;
	const { pi, model } = await startWithPrompt({
		pi: withExtension(hook, "before"),
		settings: { compaction: { keepRecentTokens: 1 } },
	});
	await pi.runCommand("/sh-rules add Use tabs.");
	await pi.promptAndWait("Go on.");
	await pi.sendRpc({ type: "compact" });
	await pi.promptAndWait("Go on again.");
	expect(model.requests.at(-1).text).toMatch(/### Rules[\s\S]*> Use tabs\./);
});
