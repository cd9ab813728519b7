import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { startTestDashboard } from "../dashboard/support.ts";
import { runCli } from "../support/cli.ts";
import { createTestEnvironment } from "../support/environment.ts";
import { commitAll, setTeamRemote, startWebhookReceiver, writeShellScript } from "./support.ts";

/** Wraps git to record when `ls-remote` has exited, after which it cannot start a prompt program. */
function recordRemoteQueries(home) {
	const markerPath = join(home.root, "queried");
	const script = `PATH='${home.env.PATH}' git "$@"\nstatus=$?\ncase "$*" in *ls-remote*) touch ${markerPath};; esac\nexit $status`;
	writeShellScript(join(home.root, "bin/git"), script);
	home.env.PATH = `${join(home.root, "bin")}:${home.env.PATH}`;
	return () => expect.poll(() => existsSync(markerPath), { timeout: 60_000 }).toBe(true);
}

test.each([
	["Pi", "GIT_ASKPASS"],
	["Pi", "SSH_ASKPASS"],
	["Pi", "core.askPass"],
	["the dashboard", "GIT_ASKPASS"],
])("the background poll of %s does not start the program in %s, but a command does", async (poller, setting) => {
	const { home, launchPi } = await createTestEnvironment();
	const server = await startWebhookReceiver((response) =>
		response.writeHead(401, { "www-authenticate": 'Basic realm="team"' }).end(),
	);
	commitAll(home, { "a.js": "" });
	setTeamRemote(home, server.url);
	const promptedPath = join(home.root, "prompted");
	const program = writeShellScript(join(home.root, "askpass"), `touch ${promptedPath}\necho guess`);
	if (setting.includes(".")) home.git("config", setting, program);
	else home.env[setting] = program;
	const waitForQuery = recordRemoteQueries(home);
	if (poller === "Pi") launchPi();
	else await fetch((await startTestDashboard(home)).url);
	await waitForQuery();
	expect(server.posts.length).toBeGreaterThan(0);
	expect(existsSync(promptedPath)).toBe(false);
	await runCli(home, ["list"]);
	expect(existsSync(promptedPath)).toBe(true);
});
