// Tests how the team store reaches its remote: object formats, the URLs of a named remote, and credential prompts.

import { spawnSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import { existsSync, rmSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { runCli, runCliJson } from "../support/cli.ts";
import { writeFixture } from "../support/home.ts";
import { createTeam, saveDocument, sendToReviewer, setTeamRemote, startGitDaemon } from "./support.ts";

function recreateRemote({ sender, remote }, objectFormat) {
	rmSync(remote.path, { recursive: true });
	sender.git("init", "--bare", `--object-format=${objectFormat}`, remote.path);
}

async function expectRoundTrip({ sender, recipient, remote }) {
	const id = await sendToReviewer(sender);
	expect(remote.listRefs()).toBe(`refs/handoffs/${id}`);
	expect((await runCliJson(recipient, ["take", id, "--yes"])).status).toBe("claimed");
	expect((await runCliJson(sender, ["show", id])).status).toBe("claimed");
}

/** Serves the team remote over git's smart HTTP protocol, and returns its URL. */
async function startGitHttpServer(home) {
	const server = createServer(async (request, response) => {
		const { pathname, search } = new URL(request.url, "http://127.0.0.1");
		const env = {
			...home.env,
			GIT_PROJECT_ROOT: home.root,
			GIT_HTTP_EXPORT_ALL: "1",
			GIT_PROTOCOL: request.headers["git-protocol"] ?? "",
			REMOTE_USER: "member",
			REQUEST_METHOD: request.method,
			CONTENT_TYPE: request.headers["content-type"] ?? "",
			PATH_INFO: pathname,
			QUERY_STRING: search.slice(1),
		};
		const { stdout } = spawnSync("git", ["http-backend"], { env, input: await buffer(request) });
		response.socket.end(Buffer.concat([Buffer.from("HTTP/1.0 200 OK\r\n"), stdout]));
	});
	await once(server.listen(0, "127.0.0.1"), "listening");
	onTestFinished(() => void server.close());
	return `http://127.0.0.1:${server.address().port}/team.git`;
}

test.each([
	["sha256", "git", "sha1", startGitDaemon],
	["sha256", "HTTP", "sha1", startGitHttpServer],
	["sha1", "git", "sha256", startGitDaemon],
])(
	"a %s remote works over %s where git's default format is %s",
	async (remoteFormat, _, defaultFormat, startServer) => {
		const team = createTeam();
		recreateRemote(team, remoteFormat);
		const url = await startServer(team.sender);
		for (const home of [team.sender, team.recipient]) {
			home.env.GIT_DEFAULT_HASH = defaultFormat;
			setTeamRemote(home, url);
		}
		await expectRoundTrip(team);
	},
);

test("a remote keeps working after it is recreated in another object format", async () => {
	const team = createTeam();
	for (const objectFormat of ["sha1", "sha256", "sha1"]) {
		recreateRemote(team, objectFormat);
		await expectRoundTrip(team);
	}
});

test("an earlier release's cache in the wrong object format is replaced", async () => {
	const team = createTeam();
	const name = createHash("sha256").update(team.remote.path).digest("hex").slice(0, 16);
	const earlierCache = join(team.sender.dataDirectory, "shelf/remotes", `${name}.git`);
	team.sender.git("init", "--bare", "--object-format=sha256", earlierCache);
	await expectRoundTrip(team);
	expect(existsSync(earlierCache)).toBe(false);
});

function createTeamWithMirror() {
	const team = createTeam();
	const mirror = join(team.sender.root, "mirror.git");
	team.sender.git("init", "--bare", mirror);
	team.sender.git("remote", "add", "team", team.remote.path);
	team.sender.git("remote", "set-url", "--add", "team", mirror);
	setTeamRemote(team.sender, "team");
	return { ...team, mirror };
}

test("a remote with two URLs is read from the first and pushed to both, and the user is told of both", async () => {
	const { sender, recipient, remote, mirror } = createTeamWithMirror();
	const id = await saveDocument(sender);
	const preview = await runCli(sender, ["send", id, "@reviewer"]);
	expect(preview.stdout + preview.stderr).toContain(`${remote.path} and ${mirror}`);
	await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	await runCliJson(recipient, ["take", id, "--yes"]);
	await runCliJson(sender, ["reply", id, "Thanks.", "--yes"]);
	expect(sender.git("ls-remote", mirror)).toContain(id);
	expect(sender.git("ls-remote", mirror)).toBe(sender.git("ls-remote", remote.path));
});

test("an unreachable second URL is a warning, and the handoff is sent", async () => {
	const { sender, remote, mirror } = createTeamWithMirror();
	rmSync(mirror, { recursive: true });
	const id = await saveDocument(sender);
	const { status, stderr } = await runCli(sender, ["send", id, "@reviewer", "--yes"]);
	expect([status, remote.listRefs()]).toEqual([0, `refs/handoffs/${id}`]);
	expect(stderr).toContain(`could not be pushed to ${mirror}`);
});

test("a named remote's URL is rewritten exactly once", async () => {
	const team = createTeam();
	const { sender } = team;
	// The rewritten URL matches the rule again.
	sender.git("config", `url.${sender.root}/team.insteadOf`, `${sender.root}/t`);
	sender.git("remote", "add", "team", `${sender.root}/t.git`);
	setTeamRemote(sender, "team");
	await expectRoundTrip(team);
});

test("a named remote's relative path is resolved against the repository root", async () => {
	const { sender, remote } = createTeam();
	sender.git("remote", "add", "team", "../team.git");
	writeFixture(join(sender.dataDirectory, "config.json"), { projects: { [sender.root]: { teamRemote: "team" } } });
	const id = await sendToReviewer(sender);
	expect(remote.listRefs()).toBe(`refs/handoffs/${id}`);
});
