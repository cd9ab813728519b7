// Installs the package as a user would, into a separate Pi installation outside the checkout.
import { execFile } from "node:child_process";
import { globSync, mkdtempSync, readFileSync, rmSync } from "node:fs";
import { homedir, tmpdir } from "node:os";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startGitDaemon } from "../shelf/support.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { ROOT } from "../support/home.ts";

const PI_PACKAGE = "@earendil-works/pi-coding-agent";
const installDirectory = mkdtempSync(join(tmpdir(), "handoff-install-"));
const cli = join(installDirectory, "node_modules", PI_PACKAGE, "dist/bundle/cli.js");
// Keeps the host's npm registry settings, and drops the other variables that `npm run` sets for this checkout.
const hostEnv = Object.fromEntries(
	Object.entries(process.env).filter(([name]) => !/^npm_(?!config_(registry|cache|cafile)$)/.test(name)),
);

async function runProgram(command, args, { cwd = installDirectory, env = hostEnv } = {}) {
	return (await promisify(execFile)(command, args, { cwd, env })).stdout;
}

beforeAll(async () => {
	const version = JSON.parse(readFileSync(join(ROOT, "package.json"), "utf8")).devDependencies[PI_PACKAGE];
	await runProgram("npm", ["install", "--prefix", installDirectory, "--prefer-offline", `${PI_PACKAGE}@${version}`]);
}, 600_000);
afterAll(() => rmSync(installDirectory, { recursive: true, force: true }));

async function installAndUse({ home, launchPi }, source) {
	const env = { ...hostEnv, HOME: homedir(), PI_CODING_AGENT_DIR: home.agentDir };
	await runProgram(process.execPath, [cli, "install", source], { cwd: home.project, env });
	const pi = launchPi({ cli, extensions: [] });
	await pi.promptAndWait("Build the parser.");
	const file = (await pi.getState()).sessionFile;
	await pi.handOff();
	expect(await pi.getDossier()).toContain("Scripted task.");
	const [id] = /\d{8}-\w+/.exec(await pi.runCommand("/sh --save --now", /^Saved/));
	expect(pi.getErrors()).toEqual([]);

	expect(globSync(join(home.agentDir, "**/node_modules/@earendil-works/*"))).toEqual([]);
	const [bin] = globSync(join(home.agentDir, "**/bin/pi-handoff.js"));
	const options = { cwd: home.project, env: home.env };
	expect(await runProgram(bin, ["list"], options)).toContain(id);

	const runCli = (...args) => runProgram(process.execPath, [bin, ...args], options);
	const savedId = JSON.parse(await runCli("save", "--from", file, "--json")).id;
	expect(await runCli("search", savedId, "parser")).toContain("Build the parser.");
	expect(await runCli("read", savedId, "words")).toContain("Build the parser.");
}

test("the npm tarball contains only the published files, installs and works", async () => {
	const [{ filename, files }] = Object.values(
		JSON.parse(await runProgram("npm", ["pack", "--json", "--pack-destination", installDirectory], { cwd: ROOT })),
	);
	const topLevelNames = new Set(files.map(({ path }) => path.split("/")[0]));
	expect([...topLevelNames].sort()).toEqual([
		"CHANGELOG.md",
		"LICENSE",
		"README.md",
		"bin",
		"docs",
		"extensions",
		"package.json",
		"src",
		"templates",
	]);
	await installAndUse(await createTestEnvironment(), `npm:pi-blitz-handoff@file:${join(installDirectory, filename)}`);
});

test("the package installs from a git URL and works", async () => {
	const environment = await createTestEnvironment();
	await runProgram("git", ["clone", "--bare", ROOT, join(environment.home.root, "owner/pi-blitz-handoff.git")]);
	await installAndUse(environment, `git:${await startGitDaemon(environment.home, "owner/pi-blitz-handoff.git")}`);
});
