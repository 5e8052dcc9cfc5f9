{{ include "bombay.service" .Subcharts.bombay }}
