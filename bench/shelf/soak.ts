// Soak test: kills `send` and `take` at random moments, and checks that no file is lost, no working tree stays partial
// and no handoff is duplicated. See docs/benchmarks.md.
// Usage: npm run soak:shelf -- [--kills N] [--seed N]
import assert from "node:assert/strict";
import { spawn } from "node:child_process";
import { once } from "node:events";
import { rmSync, watch } from "node:fs";
import { createServer } from "node:net";
import { join } from "node:path";
import { isDeepStrictEqual, parseArgs } from "node:util";
import { readCheckoutState } from "../../test/shelf/checkout-state.ts";
import {
	commitAll,
	createTeamWithOrigin,
	saveDocument,
	serveGitConnection,
	setTeamRemote,
	writeProjectFile,
} from "../../test/shelf/support.ts";
import { CLI_PATH, runCliJson } from "../../test/support/cli.ts";
import { createScratchHome } from "../../test/support/home.ts";
import { createSeededRandom } from "../../test/support/random.ts";

const { values } = parseArgs({
	options: { kills: { type: "string", default: "200" }, seed: { type: "string", default: "1" } },
});
const [killCount, seed] = [values.kills, values.seed].map(Number);
const TRACKED_FILES = Array.from({ length: 60 }, (_, index) => `src/${index % 6}/file-${index}.js`);
const SIGNALS = ["SIGKILL", "SIGKILL", "SIGKILL", "SIGTERM", "SIGINT"];

const { sender, recipient, remote } = createTeamWithOrigin(createScratchHome(), createScratchHome());
commitAll(sender, Object.fromEntries(TRACKED_FILES.map((file) => [file, `// ${file}\n`])));
sender.git("push", "origin", "main");
recipient.git("pull", "origin", "main");
writeProjectFile(recipient, ".git/info/exclude", "own.log\n");
writeProjectFile(recipient, "own.log", "The recipient's ignored file.\n");

// The remote is served by this process, so that it survives the kill of a client as a real server would.
const daemonExits = new Set();
const server = createServer((socket) => {
	const daemon = serveGitConnection(sender, socket);
	socket.on("error", () => {}).on("close", () => daemon.stdin.end() && daemon.stdout.resume());
	const exit = once(daemon, "exit").then(() => daemonExits.delete(exit));
	daemonExits.add(exit);
});
await once(server.listen(0, "127.0.0.1"), "listening");
for (const home of [sender, recipient]) setTeamRemote(home, `git://127.0.0.1:${server.address().port}/team.git`);

/** Resets both checkouts, and gives the sender random changes, half of the time with a commit below them. */
function prepareCheckouts(random) {
	for (const { git } of [sender, recipient]) {
		git("clean", "-fd");
		git("switch", "--discard-changes", "-C", "main", "origin/main");
	}
	const changeFiles = (label) => {
		for (const file of random.shuffle(TRACKED_FILES).slice(0, 5 + random.nextInt(30))) {
			const path = random.pick([file, file, `${label}/${file}`, undefined]);
			if (path) writeProjectFile(sender, path, `// ${label} ${random.nextInt(1000)}\n`.repeat(1 + random.nextInt(200)));
			else rmSync(join(sender.project, file), { force: true });
		}
	};
	if (random.next() < 0.5) {
		changeFiles("committed");
		commitAll(sender, {});
	}
	changeFiles("uncommitted");
	// Git does not track the directories that the deletions have emptied.
	sender.git("clean", "-fd", "--exclude=*.js");
}

/** The estimated duration of each phase, in milliseconds. It grows with each kill until a run finishes first. */
const durationsMs = { send: 3000, take: 3000, lock: 300 };

/**
 * Runs a command, and signals its process group at a random moment of `phase`. The phase `lock` is the part of a take
 * that changes the checkout, which few moments of the whole run would hit. Resolves to whether the signal ended it.
 */
async function runAndKill(home, args, phase, signal, random) {
	const options = { cwd: home.project, env: home.env, detached: true, stdio: "ignore" };
	const child = spawn(process.execPath, [CLI_PATH, ...args, "--yes"], options);
	const delayMs = random.next() * durationsMs[phase];
	let [startedAt, timer] = [];
	const startTimer = () => {
		startedAt ??= performance.now();
		timer ??= setTimeout(() => process.kill(-child.pid, signal), delayMs);
	};
	const watcher = watch(join(home.project, ".git"), (_, name) => name === "index.lock" && startTimer());
	if (phase !== "lock") startTimer();
	const [exitCode] = await once(child, "exit");
	watcher.close();
	clearTimeout(timer);
	durationsMs[phase] = exitCode === 0 ? performance.now() - startedAt : durationsMs[phase] * 1.05;
	await Promise.all(daemonExits);
	return exitCode !== 0;
}

const showHandoff = (home, id) => runCliJson(home, ["show", id]);

/** Kills a send, recovers as the manual says, and resolves to the state that the kill left. */
async function killSend(id, signal, random) {
	const stateBefore = readCheckoutState(sender);
	const isKilled = await runAndKill(sender, ["send", id, "@reviewer"], "send", signal, random);
	assert.deepEqual(readCheckoutState(sender), stateBefore, "The sender's checkout changed");
	if (remote.listRefs().includes(id)) return isKilled && "sent";
	const { status } = await showHandoff(sender, id);
	if (status !== "waiting") await runCliJson(sender, ["release", id]);
	await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	return status === "waiting" ? "not sent" : "not sent, until release";
}

/** Kills a take, runs `release`, and resolves to the state that the kill left. */
async function killTake(id, signal, random, expectedFiles) {
	await runCliJson(sender, ["send", id, "@reviewer", "--yes"]);
	const stateBefore = readCheckoutState(recipient);
	const isKilled = await runAndKill(recipient, ["take", id], random.pick(["take", "lock"]), signal, random);
	const classifyCheckout = () => {
		const state = readCheckoutState(recipient);
		if (isDeepStrictEqual(state, stateBefore)) return "unchanged";
		const isComplete = isDeepStrictEqual(state.files, expectedFiles) && state.leftovers.length === 0;
		const getStatus = ({ git }) => git("rev-parse", "HEAD") + git("status", "--porcelain");
		return isComplete && getStatus(recipient) === getStatus(sender) ? "complete" : "in progress";
	};
	const stateAfterKill = classifyCheckout();
	if (signal !== "SIGKILL") {
		const { status } = await showHandoff(recipient, id);
		assert.match(`${stateAfterKill}, ${status}`, /^(unchanged, waiting|complete, claimed)$/);
	}
	await runCliJson(recipient, ["release", id]);
	const stateAfterRelease = classifyCheckout();
	assert.notEqual(stateAfterRelease, "in progress", "The checkout is partial after release");
	return isKilled && (stateAfterKill === "in progress" ? `${stateAfterRelease} after release` : stateAfterKill);
}

/** Runs one handoff with one kill. Resolves to false if the command finished first. */
async function runRound(command, signal, random) {
	prepareCheckouts(random);
	const expectedFiles = { ...readCheckoutState(sender).files, "own.log": "The recipient's ignored file.\n" };
	const refsBefore = remote.listRefs().split("\n").filter(Boolean);
	const id = await saveDocument(sender);
	const outcome = await (command === "send" ? killSend : killTake)(id, signal, random, expectedFiles);
	const { events, applied } = await runCliJson(recipient, ["take", id, "--yes"]);
	assert.ok(applied, "The next take did not apply the code");
	assert.deepEqual(readCheckoutState(recipient).files, expectedFiles);
	assert.deepEqual(remote.listRefs().split("\n"), [...refsBefore, `refs/handoffs/${id}`].sort());
	assert.equal(events.filter(({ type }) => type === "sent").length, 1, "The handoff was sent twice");
	assert.match(recipient.git("branch", "--list", `handoff-${id}*`), /^.*$/, "The commits have two branches");
	return outcome;
}

const counts = {};
try {
	for (let [round, kills] = [0, 0]; kills < killCount; round++) {
		const random = createSeededRandom(seed * 100_000 + round);
		const [command, signal] = [kills % 2 ? "take" : "send", random.pick(SIGNALS)];
		const outcome = await runRound(command, signal, random).catch((error) => {
			console.error(`Round ${round}, ${signal} during ${command}: ${error.message}`);
			process.exitCode = 1;
			return "FAILED";
		});
		if (!outcome) continue;
		kills++;
		const row = `${command}: ${outcome}`;
		counts[row] ??= { SIGKILL: 0, SIGTERM: 0, SIGINT: 0 };
		counts[row][signal]++;
	}
	console.table(Object.fromEntries(Object.entries(counts).sort()));
} finally {
	for (const home of [sender, recipient]) home.remove();
}
// The workers of `runCliJson` would keep this process alive.
process.exit();
