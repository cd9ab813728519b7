// Fixtures for shelf tests: temporary users, a team remote, and clients for the CLI and the MCP server.

import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { chmodSync, readFileSync, statSync, truncateSync } from "node:fs";
import { createServer as createHttpServer } from "node:http";
import { createServer } from "node:net";
import { join } from "node:path";
import { text as readStreamText } from "node:stream/consumers";
import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished } from "vitest";
import { createHandoffId } from "../../src/shelf/handoff.ts";
import { createShelfEvent } from "../../src/shelf/store.ts";
import { CLI_PATH, runCliJson } from "../support/cli.ts";
import { createScratchHome, writeFixture } from "../support/home.ts";

export const ID_PATTERN = /\d{8}-[0-9a-f]{8}/;
/** Split into two pieces so that secret scanners do not flag this file. */
export const FAKE_TOKEN = `ghp_${"wWPw5k4aXcaT4fNP0UcnZwJUVFk6LO0pINUx"}`;

/** Returns a minimal document that has all five required parts. */
export function createDocument(task = "Add retries to the uploader.", state = "Two of three callers are done.") {
	return `## Start & intent\n${task}\n\n## Journey\nTried a fixed delay.\n\n## Current state\n${state}\n\n## What's left\nThe third caller.\n\n## Open questions\nNone.\n`;
}

/** Creates a scratch home that is removed when the current test finishes. */
export function createTestHome() {
	const home = createScratchHome();
	onTestFinished(home.remove);
	return home;
}

/** Saves the document `input` with the CLI and returns the handoff's id. */
export const saveDocument = async (home, input = createDocument(), ...flags) =>
	(await runCliJson(home, ["save", "-", ...flags], { input })).id;

/** With `onElicit`, the client supports elicitation. Other options go to the `Client`. */
export async function connectMcpClient(home, { onElicit, ...options } = {}) {
	const client = new Client(
		{ name: "test", version: "1.0.0" },
		{ ...options, capabilities: onElicit && { elicitation: {} } },
	);
	if (onElicit) client.setRequestHandler("elicitation/create", onElicit);
	const server = { command: process.execPath, args: [CLI_PATH, "mcp"], cwd: home.project, env: home.env };
	await client.connect(new StdioClientTransport(server));
	onTestFinished(() => client.close());
	const call = async (name, args = {}) => {
		const { content, structuredContent, isError } = await client.callTool({ name, arguments: args });
		return { text: content[0].text, data: structuredContent, isError };
	};
	return { client, call };
}

export function commitAll(home, files, ...flags) {
	for (const [file, content] of Object.entries(files)) writeFixture(join(home.project, file), content);
	home.git("add", "-A");
	home.git("commit", "--allow-empty", "-m", "Work", ...flags);
}

export function setTeamRemote(home, teamRemote) {
	writeFixture(join(home.dataDirectory, "config.json"), { projects: { [home.project]: { teamRemote } } });
}

export function createBareRepository(home) {
	const path = join(home.root, "team.git");
	home.git("init", "--bare", path);
	const git = (args, input) => execFileSync("git", args, { cwd: path, env: home.env, encoding: "utf8", input }).trim();
	return { path, git, listRefs: () => git(["for-each-ref", "--format=%(refname)"]) };
}

/** Makes `home` a clone of the sender's project, with the git identity `name` and the given `teamRemote`. */
export function joinTeam(home, sender, teamRemote, name = "Reviewer") {
	home.git("config", "user.name", name);
	home.git("config", "user.email", `${name.toLowerCase()}@example.com`);
	home.git("pull", sender.project, "main");
	setTeamRemote(home, teamRemote);
	return home;
}

/** Creates two clones of one project that share a bare team remote. The recipient is `@reviewer`. */
export function createTeam(sender = createTestHome(), recipient = createTestHome()) {
	commitAll(sender, { "upload.js": "one\n", "retry.js": "two\n", ".gitignore": ".env\n" });
	commitAll(sender, {}, "--author=Reviewer <reviewer@example.com>");
	const remote = createBareRepository(sender);
	setTeamRemote(sender, remote.path);
	return { sender, remote, recipient: joinTeam(recipient, sender, remote.path) };
}

/** Starts a TCP server on loopback and returns its port. The server is closed when the current test finishes. */
export async function startTcpServer(onConnection, options = {}) {
	const server = createServer(options, (socket) => {
		onTestFinished(() => void socket.destroy());
		onConnection(socket.on("error", () => {}));
	});
	await once(server.listen(0, "127.0.0.1"), "listening");
	onTestFinished(() => void server.close());
	return server.address().port;
}

/** Answers the connection `socket` with a `git daemon` for the repositories in `home.root`, and returns its process. */
export function serveGitConnection(home, socket) {
	const flags = ["--inetd", "--export-all", "--enable=receive-pack", `--base-path=${home.root}`];
	const daemon = spawn("git", ["daemon", ...flags], { env: home.env, stdio: ["pipe", "pipe", "ignore"] });
	socket.pipe(daemon.stdin).on("error", () => {});
	daemon.stdout.pipe(socket);
	return daemon;
}

/** Serves `repository` with `git daemon` and returns its URL. The OS assigns the port, so tests cannot collide. */
export async function startGitDaemon(home, repository = "team.git") {
	const port = await startTcpServer((socket) => serveGitConnection(home, socket));
	return `git://127.0.0.1:${port}/${repository}`;
}

/** Creates a team whose project is pushed to an `origin` remote, so that only new commits count as unpushed. */
export function createTeamWithOrigin(...homes) {
	const team = createTeam(...homes);
	const origin = join(team.sender.root, "origin.git");
	team.sender.git("clone", "--bare", ".", origin);
	for (const home of [team.sender, team.recipient]) {
		home.git("remote", "add", "origin", origin);
		home.git("fetch", "origin");
	}
	return team;
}

export const readProjectFile = (home, file) => readFileSync(join(home.project, file), "utf8");
export const writeProjectFile = (home, file, content) => writeFixture(join(home.project, file), content);

/** Saves a handoff, sends it to `@reviewer` and returns its id. */
export async function sendToReviewer(sender, ...flags) {
	const id = await saveDocument(sender);
	await runCliJson(sender, ["send", id, "@reviewer", "--yes", ...flags]);
	return id;
}

/** A model script that calls the handoff tool with the JSON on the prompt's last line, if there is any. */
export function relayTypedToolCall({ latestText }) {
	const typedJson = /^\{"action".*$/.exec(latestText.split("\n").at(-1))?.[0];
	return typedJson && { tool: { name: "handoff", input: JSON.parse(typedJson) } };
}

/** Calls the handoff tool with `input` and returns its text. The model script must be `relayTypedToolCall`. */
export async function promptToolCall(pi, input) {
	const startIndex = pi.events.length;
	await pi.promptAndWait(JSON.stringify(input));
	return (await pi.waitForEvent(({ type }) => type === "tool_execution_end", startIndex)).result.content[0].text;
}

export const createActor = (name) => ({ by: { name, email: `${name}@example.com` }, via: "cli" });

export function createHandoff() {
	return {
		version: 1.1,
		id: createHandoffId(),
		title: "Retries",
		project: { name: "uploader", keys: ["root:1234"] },
		author: createActor("author").by,
		sessions: [],
		files: [],
		to: "reviewer@example.com",
		events: [createShelfEvent("saved", createActor("author"))],
	};
}

/** Writes an executable `sh` script with the body `text` and returns its path. */
export function writeShellScript(path, text) {
	chmodSync(writeFixture(path, `#!/bin/sh\n${text}\n`), 0o755);
	return path;
}

/** Starts a server that collects requests in `posts`. `respond` or the test must end each response. */
export async function startWebhookReceiver(respond = (response) => response.end()) {
	const posts = [];
	const server = createHttpServer(async (request, response) => {
		posts.push({ headers: request.headers, body: await readStreamText(request), response });
		respond(response);
	});
	await once(server.listen(0, "127.0.0.1"), "listening");
	onTestFinished(() => void server.close().closeAllConnections());
	const waitForPosts = (expectedCount) => expect.poll(() => posts.length, { timeout: 60_000 }).toBe(expectedCount);
	return { url: `http://127.0.0.1:${server.address().port}/hook`, posts, waitForPosts };
}

export function setWebhookUrl(home, remote, webhookUrl, otherSettings) {
	writeFixture(join(home.dataDirectory, "config.json"), {
		...otherSettings,
		projects: { [home.project]: { teamRemote: remote.path, webhookUrl } },
	});
}

/** Returns the contents of all objects on a team remote. */
export const readRemoteObjects = (remote) => remote.git(["cat-file", "--batch-all-objects", "--batch"]);

/** Truncates the file `name` of the local shelf to half its size, and returns its path. */
export function truncateShelfFile(home, name) {
	const path = join(home.dataDirectory, "shelf", name);
	truncateSync(path, statSync(path).size >> 1);
	return path;
}
