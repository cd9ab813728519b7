// Tests lazy module loading through the debug log of jiti, which loads the extension and logs each module.

import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";
import { createBashCall } from "../support/model.ts";
import { SessionWriter } from "../support/session.ts";

const CONTROLLER_MODULE = "handoff/controller.ts";

async function startWithImportLog(script) {
	const { home, launchPi } = await createTestEnvironment({ script });
	home.env.JITI_DEBUG = "1";
	return { pi: launchPi() };
}

test("a small session loads the controller only on /sh, and --now loads no notes, edit or shelf modules", async () => {
	const { pi } = await startWithImportLog();
	await pi.promptAndWait("Tidy the parser.");
	await pi.promptAndWait("Now the lexer.");
	expect(pi.stderr).not.toContain(CONTROLLER_MODULE);
	await pi.handOff("/sh --now");
	await pi.kill();
	expect(pi.stderr).toContain(CONTROLLER_MODULE);
	const unneededModulesPattern =
		/notes\/generate|dossier\/apply-edit|src\/shelf\/|node_modules\/(?:zod|marked|diff|write-file-atomic)\//g;
	expect(pi.stderr.match(unneededModulesPattern)).toBeNull();
});

test("a large session preloads the controller while waiting for the model's reply", async () => {
	const modelReply = Promise.withResolvers();
	const replies = [{ ...createBashCall("true"), usage: { cacheRead: 50_000 } }, modelReply.promise];
	const { pi } = await startWithImportLog(() => replies.shift());
	await pi.getState();
	expect(pi.stderr).not.toContain(CONTROLLER_MODULE);
	const promptCompletion = pi.promptAndWait("Now the lexer.");
	await expect.poll(() => pi.stderr.includes(CONTROLLER_MODULE), { timeout: 30_000 }).toBe(true);
	modelReply.resolve({ text: "Done." });
	await promptCompletion;
	await pi.handOff("/sh --now");
	expect(await pi.getDossier()).toContain("Now the lexer.");
	expect(pi.getErrors()).toEqual([]);
});

test("a resumed large session preloads the controller and warms up before any input", async () => {
	const { home, launchPi } = await createTestEnvironment();
	home.env.JITI_DEBUG = "1";
	const session = new SessionWriter(home.project)
		.addUserMessage("Tidy it.")
		.addAssistantMessage("Done. ".repeat(40_000));
	const pi = launchPi({ args: ["--session", writeFixture(join(home.root, "session.jsonl"), String(session))] });
	await expect.poll(() => pi.stderr.includes(CONTROLLER_MODULE), { timeout: 30_000 }).toBe(true);
	await expect.poll(() => pi.stderr.includes("handoff/warm-up.ts"), { timeout: 30_000 }).toBe(true);
	await pi.handOff("/sh --now");
	expect(await pi.getDossier()).toContain("Tidy it.");
	expect(pi.getErrors()).toEqual([]);
});
