// Bundles the page into dist/, or with --serve serves it. LOANS_URL says where the service is.
import { type BuildOptions, build, context } from "esbuild";

const options = {
  entryPoints: ["src/main.tsx", "src/style.css", "src/index.html"],
  loader: { ".html": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  outdir: "dist",
  define: { LOANS_URL: JSON.stringify(process.env.LOANS_URL ?? "http://127.0.0.1:8080") },
} satisfies BuildOptions;

if (process.argv.includes("--serve")) {
  const { port } = await (await context(options)).serve({ host: "127.0.0.1", port: 5173, servedir: "dist" });
  console.log(`The desk is at http://127.0.0.1:${port}`);
} else {
  await build(options);
}
