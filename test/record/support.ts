// Fixtures for the tests of the record.
import { join } from "node:path";
import { createTestEnvironment } from "../support/environment.ts";
import { writeFixture } from "../support/home.ts";

/** Runs `command`, by default a record-only handoff, and returns the dossier. */
export async function handOffAndGetRecord(pi, command = "/sh --now") {
	await pi.handOff(command);
	return pi.getDossier();
}

export function commitFiles(home, files, directory = home.project) {
	for (const [name, content] of Object.entries(files)) writeFixture(join(directory, name), content);
	home.git("-C", directory, "add", ".");
	home.git("-C", directory, "commit", "-m", "before");
}

/**
 * Launches Pi and runs one prompt, to which the model returns `replies` in order. `prepare(home)` runs before the
 * launch and may return the options of `launchPi`.
 */
export async function setupAfterReplies(replies, prepare = () => {}, options = {}) {
	const remainingReplies = [...replies];
	const environment = await createTestEnvironment({
		script: ({ isNotesRequest }) => (isNotesRequest ? undefined : remainingReplies.shift()),
		...options,
	});
	const pi = environment.launchPi(prepare(environment.home));
	await pi.promptAndWait("Do the work.");
	return { ...environment, pi };
}
