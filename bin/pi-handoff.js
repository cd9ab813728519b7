#!/usr/bin/env node
// Launcher for `pi-handoff`. The package has no build step, so the TypeScript is loaded as it is.
import { createRequire, enableCompileCache, registerHooks } from "node:module";

const MAIN_URL = new URL("../src/cli/main.ts", import.meta.url).href;

/** Our relative imports name their files exactly. Node.js would check each on disk, which is a third of the load time. */
function resolveSpecifier(specifier, context, nextResolve) {
	if (!/^\..*\.ts$/.test(specifier)) return nextResolve(specifier, context);
	return { url: new URL(specifier, context.parentURL).href, format: "module-typescript", shortCircuit: true };
}

function importMain() {
	// Node.js strips types faster than jiti, but refuses to do so below `node_modules`, where npm installs this package.
	if (MAIN_URL.includes("/node_modules/"))
		return createRequire(import.meta.url)("jiti")
			.createJiti(import.meta.url)
			.import(MAIN_URL);
	registerHooks({ resolve: resolveSpecifier });
	return import(MAIN_URL);
}

enableCompileCache();
const { main } = await importMain();
process.exitCode = await main(process.argv.slice(2));
// Once nothing is pending, this skips freeing the heap page by page.
process.once("beforeExit", () => process.exit());
