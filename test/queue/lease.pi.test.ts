// Tests journal leases between containers that share an agent directory but not a PID namespace.
import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { globSync, mkdirSync, statSync, utimesSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { createTestEnvironment } from "../support/environment.ts";
import { PI_CLI, writeFixture } from "../support/home.ts";
import { startGatedHandoff, startWithPrompt } from "../support/scenarios.ts";

const UNSHARE = ["unshare", "--map-root-user", "--pid", "--fork", "--mount-proc", "--kill-child"];
const hasContainers = spawnSync(UNSHARE[0], [...UNSHARE.slice(1), "true"]).status === 0;

function createContainerOptions(home) {
	const command = JSON.stringify(["env", ...UNSHARE, process.execPath, PI_CLI]);
	return {
		cli: writeFixture(
			join(home.root, "contained.cjs"),
			`process.execve("/usr/bin/env", [...${command}, ...process.argv.slice(2)], process.env)`,
		),
	};
}

test.runIf(hasContainers)("/sh-recover ignores another container's journal until its lease expires", async () => {
	const scenario = await startWithPrompt({ pi: createContainerOptions });
	const { pi, launchPi, home } = scenario;
	await startGatedHandoff(scenario);
	const otherPi = launchPi();
	expect(await otherPi.runCommand("/sh-recover inspect")).toMatch(/^Nothing to recover/);
	await pi.submitInput("held prompt");
	expect(await otherPi.runCommand("/sh-recover discard")).toMatch(/^Nothing to recover/);

	const [lease] = globSync(join(home.dataDirectory, "leases/*"));
	const initialMtimeMs = statSync(lease).mtimeMs;
	await expect.poll(() => statSync(lease).mtimeMs, { timeout: 30_000 }).not.toBe(initialMtimeMs);
	await pi.kill();
	utimesSync(lease, 0, 0);
	await otherPi.submitInput("/sh-recover execute");
	await scenario.model.waitForRequest(({ latestText }) => latestText === "held prompt");
	await expect.poll(() => globSync(join(home.dataDirectory, "{leases,journal/*}/*"))).toEqual([]);
});

test("a restarted container reports the interrupted handoff when the old lease expires", async () => {
	const { home, launchPi } = await createTestEnvironment();
	const name = "1799000000000-0a0b0c0d.1-4242-0123456789ab.jsonl";
	const projectHash = createHash("sha256").update(home.project).digest("hex").slice(0, 16);
	const prompt = { id: "p1", text: "held prompt", images: [], source: "typed" };
	writeFixture(join(home.dataDirectory, "journal", projectHash, name), { version: 1, type: "held", prompt });
	mkdirSync(join(home.dataDirectory, "leases", name), { recursive: true });
	expect(await launchPi().waitForNotice(/interrupted handoff/)).toContain("1 held prompt");
});
