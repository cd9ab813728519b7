// A scripted model, a scratch home and the Pi processes that use them, with a single disposal.
import { onTestFinished } from "vitest";
import { createScratchHome } from "./home.ts";
import { startScriptedModel } from "./model.ts";
import { startPi } from "./pi.ts";

/** A test's Pi runs for about a second, too short to repay V8's optimizing compilers and early garbage collections. */
export const SHORT_RUN_FLAGS = ["--max-opt=1", "--initial-old-space-size=256"];

/**
 * Starts an environment for `await using`. Takes the model's `script`, Pi's `nodeFlags` and the options of
 * `createScratchHome`. `launchPi` takes the options of `startPi`.
 */
export async function startEnvironment({ script, nodeFlags, ...options } = {}) {
	const model = await startScriptedModel(script);
	const home = createScratchHome({ url: model.url, ...options });
	const processes = [];
	return {
		model,
		home,
		launchPi(piOptions) {
			const pi = startPi(home, { nodeFlags, ...piOptions });
			processes.push(pi);
			return pi;
		},
		async [Symbol.asyncDispose]() {
			await Promise.all(processes.map((pi) => pi.kill()));
			model.close();
			home.remove();
		},
	};
}

/** Like `startEnvironment`, but disposes of the environment when the current test finishes. */
export async function createTestEnvironment(options) {
	const environment = await startEnvironment({ nodeFlags: SHORT_RUN_FLAGS, ...options });
	onTestFinished(environment[Symbol.asyncDispose]);
	return environment;
}
