// Fills the compile caches of Node.js and jiti before the tests. Node.js writes its cache only on a normal exit, and
// the tests kill Pi.
import { SHORT_RUN_FLAGS, startEnvironment } from "./environment.ts";

export default async function fillCompileCaches() {
	await using environment = await startEnvironment({ nodeFlags: SHORT_RUN_FLAGS });
	const pi = environment.launchPi();
	await pi.promptAndWait("Build the parser.");
	await pi.handOff();
	await pi.quit();
}
