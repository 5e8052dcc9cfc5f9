import type { CodegenConfig } from "@graphql-codegen/cli";

// `loans schema > schema.graphql` renews the schema.
const config: CodegenConfig = {
  schema: "schema.graphql",
  documents: "src/operations.ts",
  generates: {
    "src/gql/": {
      preset: "client",
      presetConfig: { fragmentMasking: false },
      config: {
        strictScalars: true,
        scalars: { Long: "number | string", JSON: "unknown" },
        enumsAsTypes: true,
        useTypeImports: true,
      },
    },
  },
};

export default config;
