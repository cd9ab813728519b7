// Lets consecutive tests in one worker use the same Pi process, whose start takes most of a short test's time.
// Each test gets an emptied home and a new session, for which Pi reloads its models and restarts its extensions.
import { rmSync } from "node:fs";
import { onTestFinished } from "vitest";
import { SHORT_RUN_FLAGS } from "./environment.ts";
import { clearDirectory, createScratchHome } from "./home.ts";
import { startScriptedModel } from "./model.ts";
import { startPi } from "./pi.ts";

/** Keeps a process younger than the sessions that `SessionWriter` backdates, which must predate Pi's start. */
const MAX_TESTS_PER_PROCESS = 20;

/** The Pi that the last test left, with its home's `root` and its `testCount`. It exits when its stdin closes. */
let idleProcess = {};

/** Leaves `pi` in an empty session. Resolves to false if it has exited, or if a running handoff vetoes the change. */
async function resetPi(pi, home) {
	pi.answer = () => undefined;
	// Without a data directory, the extension schedules no notices in the empty session.
	rmSync(home.dataDirectory, { recursive: true, force: true, maxRetries: 3 });
	if ((await pi.getState()).isStreaming) return false;
	const { success, data } = await pi.sendRpc({ type: "new_session" });
	return success && !data.cancelled;
}

/**
 * Like `createTestEnvironment`, with `openPi(sessionFile)`, which resolves to a Pi in that session or in a new one.
 * `launchPi` still starts a new process.
 */
export async function createReusingEnvironment({ script, ...options } = {}) {
	let { pi: reusedPi, root, testCount = 0 } = idleProcess;
	idleProcess = {};
	const model = await startScriptedModel(script);
	const home = createScratchHome({ url: model.url, root, ...options });
	const otherProcesses = [];
	const start = (piOptions) => startPi(home, { nodeFlags: SHORT_RUN_FLAGS, ...piOptions });
	onTestFinished(async ({ task }) => {
		await Promise.all(otherProcesses.map((pi) => pi.kill()));
		const isReusable =
			task.result?.state === "pass" &&
			++testCount < MAX_TESTS_PER_PROCESS &&
			(await resetPi(reusedPi, home).catch(() => false));
		model.close();
		if (isReusable) {
			// The project directory itself is kept, because it is the working directory of the process.
			clearDirectory(home.project);
			clearDirectory(home.root, home.project);
			idleProcess = { pi: reusedPi, root: home.root, testCount };
		} else {
			await reusedPi?.kill();
			home.remove();
		}
	});
	return {
		model,
		home,
		launchPi(piOptions) {
			otherProcesses.push(start(piOptions));
			return otherProcesses.at(-1);
		},
		async openPi(sessionPath) {
			if (!reusedPi) {
				reusedPi = start({ args: sessionPath ? ["--session", sessionPath] : [] });
				return reusedPi;
			}
			reusedPi.events.length = 0;
			reusedPi.stderr = "";
			await reusedPi.sendRpc(sessionPath ? { type: "switch_session", sessionPath } : { type: "new_session" });
			return reusedPi;
		},
	};
}
