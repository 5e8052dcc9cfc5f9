import type { CodegenConfig } from "@graphql-codegen/cli";

// `loans schema > schema.graphql` renews the schema.
const config: CodegenConfig = {
  schema: "schema.graphql",
  documents: "src/operations.graphql",
  generates: {
    "src/generated.ts": {
      plugins: ["typescript", "typescript-operations", "typed-document-node"],
      config: {
        strictScalars: true,
        scalars: { Long: "number | string", JSON: "unknown" },
        enumsAsTypes: true,
        useTypeImports: true,
        documentVariableSuffix: "",
      },
    },
  },
};

export default config;
