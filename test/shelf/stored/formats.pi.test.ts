import { expect, test } from "vitest";
import { createTestEnvironment } from "../../support/environment.ts";
import { restoreFixture } from "./support.ts";

test("/takeover of a handoff saved by release 0.1.0 restores its pinned rule", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const { ids } = restoreFixture("0.1.0", home);
	const pi = launchPi();
	await pi.promptAndWait(`/takeover ${ids.fromPi}`);
	expect(await pi.handOff("/sh --now")).toContain("1 rule pinned");
	expect(await pi.getDossier()).toContain("Never push.");
});
