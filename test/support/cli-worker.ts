// A child process that runs one `pi-handoff` command for each IPC message, so that its modules are loaded only once.
import { Readable, Writable } from "node:stream";
import { main } from "../../src/cli/main.ts";

function replaceStream(name, stream) {
	Object.defineProperty(process, name, { value: stream, configurable: true });
}

/** Replaces the output stream `name`, and returns the array that collects its chunks. */
function captureStream(name) {
	const chunks = [];
	const write = (chunk, _encoding, callback) => {
		chunks.push(chunk);
		callback();
	};
	replaceStream(name, new Writable({ write }));
	return chunks;
}

process.on("message", async ({ args, cwd, env, input }) => {
	for (const name of Object.keys(process.env)) delete process.env[name];
	Object.assign(process.env, env);
	process.chdir(cwd);
	replaceStream("stdin", Readable.from([Buffer.from(input)]));
	const [stdout, stderr] = [captureStream("stdout"), captureStream("stderr")];
	const status = await main(args);
	process.send({ status, stdout: String(Buffer.concat(stdout)), stderr: String(Buffer.concat(stderr)) });
});
