// Serializes dynamic imports.

/** A promise chain, because every command would otherwise load a queue library before it starts any work. */
let lastImport: Promise<unknown> = Promise.resolve();

/**
 * Runs `load` after all earlier imports have settled. If two imports overlap, jiti, which loads our TypeScript, gives
 * the second one a partially loaded module without its exports.
 */
export function importModule<Module>(load: () => Promise<Module>): Promise<Module> {
	const importPromise = lastImport.then(load);
	lastImport = importPromise.catch(() => {});
	return importPromise;
}
