// Synchronization points that block Pi or the scripted model until the test releases them, and test extensions.
import { once } from "node:events";
import { createServer } from "node:http";
import { join } from "node:path";
import { writeFixture } from "./home.ts";

/** Creates a gate. `waitUntilOpen()` blocks until `open()` is called, and its first call resolves `reached`. */
export function createGate() {
	const [reached, opened] = [Promise.withResolvers(), Promise.withResolvers()];
	return {
		reached: reached.promise,
		open: opened.resolve,
		waitUntilOpen() {
			reached.resolve();
			return opened.promise;
		},
	};
}

/** Creates a gate for another process, which waits at it by fetching `url` or by running `command` in a shell. */
export async function createRemoteGate() {
	const gate = createGate();
	const server = createServer((_, response) =>
		gate.waitUntilOpen().then(() => response.writeHead(200, { connection: "close" }).end()),
	);
	await once(server.listen(0, "127.0.0.1").unref(), "listening");
	const url = `http://127.0.0.1:${server.address().port}`;
	return { ...gate, url, command: `"${process.execPath}" -e "fetch('${url}')"` };
}

let extensionCount = 0;

/** Writes an extension whose async factory function has the source `body` and the parameter `pi`. Returns its path. */
export function writeExtension(home, body) {
	return writeFixture(
		join(home.root, `extension-${++extensionCount}.ts`),
		`export default async function (pi) {\n${body}\n}\n`,
	);
}

/** Writes an extension that blocks on the remote `gate` in every load but the first, which pauses a session switch. */
export function writeGatedExtension(home, gate) {
	return writeExtension(
		home,
		`if (globalThis.loadedBefore) await fetch("${gate.url}");\nglobalThis.loadedBefore = true;`,
	);
}
