// Measures the memory of a running Pi through an extension.
import { writeExtension } from "../../test/support/gate.ts";

/** Writes the extension that `readMemoryUsage` requires, and returns its path. */
export const writeMemoryProbe = (home) =>
	writeExtension(
		home,
		`pi.registerCommand("memory", { handler: async (_, ctx) => {
			(await import("node:v8")).setFlagsFromString("--expose-gc");
			const peak = process.resourceUsage().maxRSS * 1024;
			(await import("node:vm")).runInNewContext("gc")();
			ctx.ui.notify(JSON.stringify({ peak, heap: process.memoryUsage().heapUsed }));
		} });`,
	);

/** Resolves to the `peak` resident set size and the `heap` in use after a garbage collection, both in bytes. */
export const readMemoryUsage = async (pi) => JSON.parse(await pi.runCommand("/memory", /^\{"peak"/));
